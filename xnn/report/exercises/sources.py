"""The report's closing credits."""

from collections.abc import Sequence

from xnn.report.blocks import Paragraph, Section

MNIST = (
    "The digits are the MNIST database, by Yann LeCun, Corinna Cortes and Christopher Burges "
    "(CC BY-SA 3.0)."
)
GESTURES = "The gesture images are those named in the exercise's two lists."


def sources_section(data: str, has_gestures: bool, notes: Sequence[str]) -> Section:
    sentences = [MNIST if data == "mnist" else f"The digits were read from {data}.", *notes]
    if has_gestures:
        sentences.append(GESTURES)
    sentences.append("Every score in this report comes from one run, and is kept in results.json.")
    return Section("Sources", [Paragraph(" ".join(sentences))])
