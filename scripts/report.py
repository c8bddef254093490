from nmtflow.files import write_json
from nmtflow.jobs.task import Task
from nmtflow.report.advice import summary
from nmtflow.report.findings import Findings
from nmtflow.report.origin import Origin
from nmtflow.report.page import render_page
from nmtflow.report.systems import Comparison


def main(task: Task) -> None:
    settings, labels = task.settings, task.labels
    comparison = Comparison.read(task.inputs, settings["systems"], labels["folders"])
    findings = Findings(task.inputs, settings["corpora"], comparison.reversed_tests)
    origin = Origin(labels["settings"], labels["digests"], task.seconds)
    answer = summary(comparison) | {key: settings[key] for key in ("pair", "note", "synthetic")}
    comparison.table(findings.overlap).to_csv(task.out / "scores.tsv", sep="\t", index=False)
    findings.write_dropped(task.out / "dropped")
    write_json(task.out / "summary.json", answer)
    page = render_page(answer, comparison, findings, origin)
    (task.out / "report.html").write_text(page, "utf-8")
