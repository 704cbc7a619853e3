"""Training: a `Recipe` says what to do, and a `Run` does it on a back end."""

from xnn.training.fit import begin, fit
from xnn.training.progress import Progress, load_checkpoint, save_checkpoint
from xnn.training.recipe import Recipe
from xnn.training.run import Run

__all__ = ["Progress", "Recipe", "Run", "begin", "fit", "load_checkpoint", "save_checkpoint"]
