# recsys evaluate data/examples/own_models.yaml
source: ml-100k
models:
  - popular
  - {name: python, label: mine, path: "my_model.py:MyModel", params: {damping: 0.5}, depends_on: []}
  - {name: python, label: pure_svd, path: "with_sklearn.py:PureSvd", depends_on: []}
  - name: python
    label: implicit_als
    path: with_implicit.py:ImplicitAls
    params: {factors: 16, iterations: 10}
    depends_on: []
