"""A trained model: its inputs, its members and its outputs, and the file that holds them."""

from xnn.model.inputs import Inputs
from xnn.model.member import Member
from xnn.model.model import Model, from_plain, load
from xnn.model.outputs import Outputs

__all__ = ["Inputs", "Member", "Model", "Outputs", "from_plain", "load"]
