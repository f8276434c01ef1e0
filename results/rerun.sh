#!/usr/bin/env bash
# Scores our own PFNs again in the named folder of results/, and keeps the baselines' scores.
#   results/rerun.sh NAME [SETTING=VALUE ...]
# data/ must hold the folders tabarena, benchmark, dev and dev_long: see docs/data.md. Run `make docs` afterwards.
set -euo pipefail
cd "$(dirname "$0")/.."
name=${1:?Name a folder of results/.}
shift
settings=("$@")

evaluate() { .venv/bin/pfnbench evaluate 'rescore=[kernel]' "$@" logger=csv "out=results/$name" "${settings[@]}"; }
reproduce() { .venv/bin/pfnbench reproduce "$name" "$@" logger=csv "out=results/$name" "${settings[@]}"; }
# The baselines' stored scores are on the seeded folds.
benchmark=(suite=tabpfn_paper suite.mirror=data/benchmark suite.folds=seeded)

case $name in
    tabarena) evaluate suite=tabarena suite.mirror=data/tabarena 'methods=[kernel]' folds=1 published=true ;;
    published) evaluate suite=tabpfn_paper suite.mirror=data/benchmark 'methods=[kernel]' folds=10 published=true ;;
    stress) evaluate suite=stress 'methods=[kernel,lightgbm]' 'rescore=[kernel,lightgbm]' ;;
    dev_long)
        evaluate suite=folder suite.path=data/dev_long suite.pinned=dev_long folds=1 'methods=[kernel,catboost,lightgbm]' \
            'archived=[catboost,lightgbm]' ;;
    rivals)
        evaluate "${benchmark[@]}" suite.max_rows=2600 folds=1 'methods=[kernel,realmlp,xrfm,catboost,lightgbm]' \
            'archived=[realmlp,xrfm,catboost,lightgbm]' ;;
    robustness)
        rm -rf results/robustness/{training,evaluations/control}
        reproduce data=data/benchmark evaluate.suite.folds=seeded 'evaluate.archived=[catboost,mlp,linear]' \
            "evaluate.rescore=[kernel,tabpfn_small,'transformer va','transformer dva']" ;;
    calibration) reproduce 'evaluate.rescore=[kernel]' ;;
    speed) rm -rf results/speed/{evaluations,training} && reproduce data=data/dev ;;
    dev)
        rm -rf results/dev/training
        reproduce data=data/dev evaluate.suite.folds=seeded "evaluate.rescore=[kernel,'kernel untrained',tabpfn_small]" \
            'evaluate.archived=[catboost,xgboost,lightgbm,random_forest,linear,gp]' ;;
    tabular)
        reproduce data=data/benchmark 'set.parts=[default,tuned,agreement]' evaluate.suite.folds=seeded \
            'evaluate.rescore=[kernel,tabpfn_small]' \
            'evaluate.archived=[catboost,xgboost,lightgbm,random_forest,linear,svm,mlp,gp,mean]' ;;
    *) echo "There is no recipe for results/$name." >&2; exit 2 ;;
esac
