import shutil

from nmtflow import hub
from nmtflow.errors import UserError
from nmtflow.folder import SavedModel, members_of
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    out, folder = task.out / "model", task.inputs.get("folder")
    if usage := task.settings["huggingface"]:
        for part in hub.load(folder or task.settings["name"]):
            part.save_pretrained(out)
        # Unknown language codes stop the run here, before anything is prepared.
        hub.HubTranslator(out, **usage)
        return
    assert folder
    for member in members_of(folder):
        found = tuple(language.code for language in SavedModel.load(member).text.languages)
        if found != task.languages:
            raise UserError(
                f"{folder} translates {'-'.join(found)}, not {'-'.join(task.languages)}."
            )
    shutil.copytree(folder, out, copy_function=shutil.copyfile)
    # copytree has copied the folders' modes too, and a read-only result could not be freed.
    for path in [out, *out.rglob("*/")]:
        path.chmod(path.stat().st_mode | 0o700)
