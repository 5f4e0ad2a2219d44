# Does knowing who people are help? Three experiments on MovieLens 100K, after AWS's example for
# Amazon Personalize, with its one cut.
#
#   recsys evaluate data/user-features.yaml
title: Do user features help?
source: ml-100k
split:
  pivots: ["1998-02-28T21:22:14"]
  window: 54d
cutoffs: [5, 10]
models:
  - {name: ranker, label: no_user_data, user_features: none}
  - {name: ranker, label: user_metadata, user_features: metadata}
  - {name: ranker, label: user_pca, user_features: pca}
baseline: no_user_data
