"""An Optuna study for each cell. Only `study` and `journal` import Optuna."""
