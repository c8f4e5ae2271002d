"""A table's rules are known to hold only for the releases of the framework that they were checked against."""

from sotdb._core import note_unseen


def note_release(framework: str, release: str, checked: tuple[str, ...]) -> None:
    """Has the report say so if the installed release is none of those. `checked` has the first two numbers of each."""
    if ".".join(release.split(".")[:2]) not in checked:
        known = " and ".join(checked)
        note_unseen(f"what is new in {framework} {release}, since the forecast was checked only against {known}")
