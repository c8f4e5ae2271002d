"""Makes a new interpreter a member of the job that started it, with the options that the job was given."""

from sotdb import _core


def join(variable: str, reports_alone: bool) -> None:
    settings = _core.join_job(variable, reports_alone)
    if settings is not None and (settings["native"] or settings["captures"]):
        from sotdb import _launch

        for sentence in _launch.prepare_member(settings["captures"] or [], settings["native"]):
            _core.note_unseen(sentence)
