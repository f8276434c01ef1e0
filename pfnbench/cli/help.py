"""Help for the commands that take Hydra overrides, read straight from conf/ so that it is instant."""

from importlib.resources import files
from pathlib import Path

HYDRA_COMMANDS = {
    "train": (
        "train a PFN on a prior",
        [
            "prior=gp prior.features=5 model=transformer model.attention=dva trainer.max_steps=2000 out=runs/a",
            "prior=scm model=kernel trainer.max_minutes=20 out=runs/kernel",
            "-m model=transformer,cnn model.attention=va,dva seed=0,1,2 out=runs/sweep",
        ],
    ),
    "evaluate": (
        "score PFNs and baselines on a suite of tables, and write a report",
        [
            "suite=amlb 'methods=[kernel,catboost,xgboost]' 'budgets=[0,30]' folds=3 out=runs/b",
            "suite=file suite.path=houses.csv suite.target=price out=runs/e",
            "suite=gp 'methods=[runs/sweep,exact_gp]' out=runs/ablation",
        ],
    ),
    "reproduce": ("run a whole study: its training, evaluations and report", ["dva scale=small out=runs/g"]),
}
GROUPS = {
    "train": ["prior", "model", "optimizer", "logger"],
    "evaluate": ["suite", "method", "logger"],
    "reproduce": ["logger"],
}


def names_in(package: str, folder: str = "") -> list[str]:
    return sorted(path.stem for path in (Path(str(files(package))) / folder).glob("*.yaml"))


def describe(command: str) -> str:
    summary, examples = HYDRA_COMMANDS[command]
    choices = {group: names_in("pfnbench.conf", group) for group in GROUPS[command]}
    if command == "reproduce":
        choices = {"study": names_in("pfnbench.experiments")} | choices
    if command == "evaluate":
        shipped = sorted(path.stem for path in (Path(__file__).parents[1] / "weights").glob("*.safetensors"))
        choices["methods"] = [*shipped, *choices.pop("method"), "or a run's or a sweep's folder"]
    conf = files("pfnbench.conf")
    lines = (conf / f"{command}.yaml").read_text().splitlines()
    settings = [line for line in lines if not line.startswith(("defaults:", "  - "))]
    if command == "train":
        settings += [f"trainer.{line}" for line in (conf / "trainer" / "default.yaml").read_text().splitlines()]
    sections = {
        "Examples": [f"pfnbench {command} {example}" for example in examples],
        "Choices": [f"{group}: {', '.join(names)}" for group, names in choices.items()],
        "Settings (NAME=VALUE)": ["seed: 0", "plugins: []", *settings],
        "Flags": [
            "--cfg job          print every setting, with your overrides, and stop",
            "-m                 sweep over comma-separated values",
            "--config-dir DIR   add a folder of your own YAML files",
        ],
    }
    blocks = (f"{title}:\n" + "\n".join(f"  {line}" for line in lines) for title, lines in sections.items())
    return "\n\n".join([f"pfnbench {command}: {summary}", *blocks])
