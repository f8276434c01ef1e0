#!/usr/bin/env bash
# Runs the named folder of results/ again on today's code, and keeps the scores of the slow baselines.
#   results/rerun.sh NAME [SETTING=VALUE ...]
# data/ must hold the folders tabarena, benchmark, dev and dev_long: see docs/data.md. Run `make docs` afterwards.
set -euo pipefail
cd "$(dirname "$0")/.."
name=${1:?Name a folder of results/.}
shift
settings=("$@")

evaluate() { .venv/bin/pfnbench evaluate "$@" logger=csv "out=results/$name" "${settings[@]}"; }
reproduce() { .venv/bin/pfnbench reproduce "$@" logger=csv "out=results/$name" "${settings[@]}"; }
afresh() { rm -rf "results/$name" && "$@"; }
# The baselines' stored scores are on the seeded folds.
benchmark=(suite=tabpfn_paper suite.mirror=data/benchmark suite.folds=seeded)

case $name in
    tabarena) afresh evaluate suite=tabarena suite.mirror=data/tabarena 'methods=[kernel]' folds=1 published=true ;;
    published) afresh evaluate suite=tabpfn_paper suite.mirror=data/benchmark 'methods=[kernel]' folds=10 published=true ;;
    stress) afresh evaluate suite=stress 'methods=[kernel,lightgbm]' ;;
    dev_long)
        evaluate suite=folder suite.path=data/dev_long suite.pinned=dev_long folds=1 'methods=[kernel,catboost,lightgbm]' \
            'rescore=[kernel]' 'archived=[catboost,lightgbm]' ;;
    rivals)
        evaluate "${benchmark[@]}" suite.max_rows=2600 folds=1 'methods=[kernel,realmlp,xrfm,catboost,lightgbm]' \
            'rescore=[kernel]' 'archived=[realmlp,xrfm,catboost,lightgbm]' ;;
    robustness)
        rm -rf results/robustness/{training,evaluations/control}
        reproduce robustness data=data/benchmark evaluate.suite.folds=seeded 'evaluate.archived=[catboost,mlp,linear]' \
            "evaluate.rescore=[kernel,tabpfn_small,'transformer va','transformer dva']" ;;
    calibration) reproduce calibration 'evaluate.rescore=[kernel]' ;;
    speed) afresh reproduce speed data=data/dev ;;
    dev)
        rm -rf results/dev/training
        reproduce dev data=data/dev evaluate.suite.folds=seeded "evaluate.rescore=[kernel,'kernel untrained',tabpfn_small]" \
            'evaluate.archived=[catboost,xgboost,lightgbm,random_forest,linear,gp]' ;;
    tabular)
        reproduce tabular data=data/benchmark 'set.parts=[default,tuned,agreement]' evaluate.suite.folds=seeded \
            'evaluate.rescore=[kernel,tabpfn_small]' \
            'evaluate.archived=[catboost,xgboost,lightgbm,random_forest,linear,svm,mlp,gp,mean]' ;;
    ablation) afresh reproduce ablation data=data/dev ;;
    dva) afresh reproduce dva 'set.parts=[variants,residual,priors]' ;;
    dva_feedback) afresh reproduce dva 'set.parts=[feedback]' 'set.deciding_seeds=[0]' set.minutes.feedback_wide=3 ;;
    powerflow) afresh reproduce powerflow ;;
    powerflow_timing) afresh reproduce powerflow 'set.parts=[timing]' ;;
    tabarena_two_stream)
        afresh evaluate suite=tabarena suite.mirror=data/tabarena 'methods=[two_stream]' folds=1 published=true ;;
    dev_two_stream)
        afresh evaluate suite=folder suite.path=data/dev suite.pinned=dev 'methods=[kernel,two_stream,linear]' folds=2 ;;
    two_stream_variants) afresh reproduce variants data=data/benchmark ;;
    *) echo "There is no recipe for results/$name." >&2; exit 2 ;;
esac
