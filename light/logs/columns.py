"""What a run keeps of its look at the log's columns."""

from pydantic import BaseModel


class Columns(BaseModel):
    """What a sample of the training files showed about the features."""

    text: list[str]
    """Those that hold strings."""
    not_integers: list[str] = []
    """Those of them whose strings an int64 input could not stand for."""
    complete: list[str]
    """Those that nearly every row has. Other files must have them too."""
