# Does user metadata help? The three experiments of AWS's public MovieLens example, with the local
# ranker on the same features beside them. Three trainings are billed: see docs/how-to/personalize.md.
#
#   recsys evaluate data/personalize.yaml \
#     --set personalize.bucket=BUCKET --set personalize.role_arn=ARN
#
# That shows the plan and stops. Add --yes to agree to it.
# Most test users at this cut are newcomers, whose features only `ranker` sees: read the answer in
# the segment history=warm.
title: Does user metadata help Amazon Personalize?
source: ml-100k
split:
  pivots: ["1998-02-28T21:22:14Z"]
  window: 54d
cutoffs: [5, 10]
models:
  - popular
  - {name: personalize, user_features: metadata, label: personalize_metadata}
  - {name: personalize, user_features: pca, label: personalize_pca}
  - {name: personalize, user_features: none, label: personalize_none}
  - {name: ranker, user_features: metadata, label: ranker_metadata}
  - {name: ranker, user_features: pca, label: ranker_pca}
  - {name: ranker, user_features: none, label: ranker_none}
baseline: popular
