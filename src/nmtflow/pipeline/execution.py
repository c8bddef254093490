"""The entry points of the rules' scripts."""

import logging
import os
import pkgutil
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from nmtflow.pipeline.attempts import AttemptRecorder, Outcome
from nmtflow.pipeline.cache_slot import CacheSlot, follow_link
from nmtflow.pipeline.context import STOP_SIGNALS, StageContext
from nmtflow.pipeline.continuation import can_continue, prepare_checkpoint
from nmtflow.pipeline.gpus import reserve_gpus
from nmtflow.pipeline.job import Job, JobOutput, JobRequest, PublishRequest
from nmtflow.pipeline.job_logging import (
    DISK_FULL_ERRNOS,
    JobLogHandler,
    describe_full_disk,
    is_disk_full,
)
from nmtflow.pipeline.slurm.batch_script import read_allocation
from nmtflow.pipeline.slurm.exclusion import claim_result, wait_for_job
from nmtflow.stage_cache.digests import read_signature
from nmtflow.stage_cache.locks import acquire_lock, try_acquire_lock
from nmtflow.stage_cache.publisher import Publisher
from nmtflow.stage_cache.store import Store
from nmtflow.utils.errors import Interrupted, UserError
from nmtflow.utils.startup import configure_garbage_collector

logger = logging.getLogger(__name__)

GPU_STAGES = {"score", "train", "retranslate", "fuse", "gate", "translate", "evaluate"}


def run_cached(snakemake: Any, stage_function: str) -> None:
    """Link the job's outputs to its stored result, computing that first if necessary.

    `stage_function` is `module:function`. It is imported only on a cache miss, and is called with a
    StageContext.
    """
    configure_garbage_collector()
    request: JobRequest = snakemake.params.request
    job, directory = request.job, request.job.pair_directory
    log_handler = _start_logging(job, Path(snakemake.log[0]))
    with _record_attempt(request.attempt_path, directory) as recorder:
        slot = CacheSlot.from_links(Store(directory), job, request.forcing_run)
        if not (lock := try_acquire_lock(slot.lock_path)):
            logger.info("waiting for the process that is already computing this result")
            lock = acquire_lock(slot.lock_path)
        slurm_job_id = os.environ["SLURM_JOB_ID"] if read_allocation() else None
        with lock, claim_result(slot.lock_path, slurm_job_id), ExitStack() as stack:
            is_stored = slot.read_manifest() and Publisher(slot.store).repair_result(slot.key)
            if not is_stored and not slot.is_finished_shard():
                context = _create_context(slot, request, snakemake, recorder, stack)
                log_handler.progress_path = slot.get_work_path("progress")
                stack.callback(setattr, log_handler, "progress_path", None)
                _compute_result(slot, stage_function, context)
            slot.link_outputs()
            if not job.shard:
                slot.store.record_key_inputs(job.name, slot.key_inputs)


def publish_outputs(snakemake: Any) -> None:
    """Copy a publish rule's inputs to its outputs, after withdrawing what they would contradict."""
    request: PublishRequest = snakemake.params.request
    JobLogHandler(log_paths=[Path(snakemake.log[0])]).attach_to_logger()
    with _record_attempt(request.attempt_path, request.pair_directory):
        store = Store(request.pair_directory)
        publisher = Publisher(store)
        sources = {
            publication.path: publication.get_source(_verify_input(store, publication.output)[0])
            for publication in request.publications
        }
        # A path that is published for the first time contradicts nothing.
        replaced_paths = sorted(sources.keys() & publisher.read_sources().keys())
        changed_paths = [
            path for path in replaced_paths if not publisher.is_published(path, sources[path])
        ]
        for dependent in request.dependents if changed_paths else ():
            entry = dependent.output.path.exists() and follow_link(store, dependent.output)
            if not (
                entry and publisher.is_published(dependent.path, dependent.get_source(entry.key))
            ):
                publisher.withdraw_path(dependent.path, f"{changed_paths[0]} has changed")
        for path, source in sources.items():
            publisher.publish_path(path, source)
        store.digests.save_records()


def await_predecessor(job: Job, lock_path: Path, log_path: Path) -> None:
    """Return once the job that an earlier run submitted for the same result has ended."""
    _start_logging(job, log_path)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    wait_for_job(job.directory.name, lock_path)


def _start_logging(job: Job, log_path: Path) -> JobLogHandler:
    """Snakemake empties `log_path` for each attempt. The file in `logs/` keeps them all."""
    log_paths = [log_path, job.pair_directory / "logs" / f"{job.name}.log"]
    handler = JobLogHandler(f"[{job.pair_directory.name} {job.name}] ", log_paths)
    handler.attach_to_logger()
    return handler


def _verify_input(store: Store, output: JobOutput) -> tuple[str, Path]:
    """Return the key and the stored path of `output`, after checking its digest."""
    entry = follow_link(store, output)
    assert entry
    if entry.is_freed:
        raise UserError(f"{entry.path} was freed. Run the same command to compute it again.")
    is_intact = store.digests.hash_if_present(entry.path) == entry.digest
    if not is_intact and not Publisher(store).repair_result(entry.key):
        raise UserError(f"{entry.path} is damaged. Run the same command to compute it again.")
    return entry.key, entry.path


def _create_context(
    slot: CacheSlot,
    request: JobRequest,
    snakemake: Any,
    recorder: AttemptRecorder,
    stack: ExitStack,
) -> StageContext:
    job = slot.job
    inputs = {role: file.path for role, file in job.files.items()}
    for role in slot.key_inputs["inputs"]:
        inputs[role] = _verify_input(slot.store, job.inputs[role])[1]
    inputs |= slot.get_retained_inputs()
    slot.store.digests.save_records()
    gpu_count = snakemake.resources.get("gpu", 0) if job.stage in GPU_STAGES else 0
    allocation = read_allocation()
    uses_gpu = gpu_count > 0 and request.device != "cpu"
    # A cluster job's GPUs are its own already, and it fails if torch cannot use them.
    if uses_gpu and not allocation:
        gpu_locks = [stack.enter_context(lock) for lock in reserve_gpus(gpu_count)]
        uses_gpu = bool(gpu_locks) or request.device == "cuda"
    tensorboard_directory = job.pair_directory / "logs/tensorboard" / job.name.partition(".")[2]
    return StageContext(
        job.settings,
        inputs,
        slot.get_work_path("out"),
        slot.checkpoint_directory,
        job.labels,
        snakemake.threads,
        device="cuda" if uses_gpu else "cpu",
        process_count=max(1, gpu_count),
        checkpoint_seconds=request.checkpoint_seconds,
        input_digests=slot.key_inputs["inputs"],
        tensorboard_directory=tensorboard_directory if request.use_tensorboard else None,
        record_progress=lambda: recorder.update_record(made_progress=True),
        record_stop_request=lambda: recorder.update_record(outcome="interrupted"),
        node_count=allocation.get("nodes", 1),
    )


def _compute_result(slot: CacheSlot, stage_function: str, context: StageContext) -> None:
    shutil.rmtree(context.output_directory, ignore_errors=True)
    context.output_directory.mkdir(parents=True)
    context.checkpoint_directory.mkdir(exist_ok=True)
    context.check_user_files = _watch_user_files(slot)
    _check_user_files(slot)
    logger.info("started")
    prepare_checkpoint(slot)
    start_time = time.monotonic()
    try:
        pkgutil.resolve_name(stage_function)(context)
    finally:
        with suppress(OSError), slot.get_work_path("seconds").open("a") as seconds_file:
            seconds_file.write(f"{time.monotonic() - start_time:.2f}\n")
    _check_user_files(slot)
    logger.info("done in %.0f s", time.monotonic() - start_time)
    if slot.job.shard:
        slot.get_work_path("done").touch()
        return
    seconds_paths = slot.partial_directory.glob("seconds*")
    seconds = sum(float(line) for path in seconds_paths for line in path.read_text().split())
    slot.commit_result(context.output_directory, seconds, can_continue(slot.job))


def _check_user_files(slot: CacheSlot) -> None:
    """A result must not be stored under the digest of a file's earlier content."""
    for role, file in slot.job.files.items():
        if slot.store.digests.hash_path(file.path) != slot.key_inputs["files"][role]:
            raise UserError(f"{file.path} has changed since this run began. Run it again.")


def _watch_user_files(slot: CacheSlot) -> Callable[[], None]:
    """Return a function that raises UserError if one of the job's files is written after this call.

    A digest would miss a file that is modified and then restored.
    """
    signatures = {file.path: read_signature(file.path) for file in slot.job.files.values()}

    def check_signatures() -> None:
        for path, signature in signatures.items():
            if read_signature(path) != signature:
                raise UserError(f"{path} has changed since this run began. Run it again.")

    return check_signatures


@contextmanager
def _record_attempt(path: Path, pair_directory: Path) -> Iterator[AttemptRecorder]:
    """Record the block's outcome in `path`. On failure, log the cause and exit with status 1."""
    recorder = AttemptRecorder(path)

    def raise_interrupted(signal_number: int, _: object) -> None:
        _handle_stop_signals(lambda *_: None)
        recorder.update_record(outcome="interrupted")
        raise Interrupted(f"received {signal.Signals(signal_number).name}")

    _handle_stop_signals(raise_interrupted)
    # A job outlives a lost login, and the next run waits for it.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield recorder
    except (Interrupted, Exception) as error:
        outcome, cause = _classify_error(error, pair_directory)
    else:
        outcome, cause = "done", ""
    _handle_stop_signals(lambda *_: None)
    recorder.update_record(outcome=outcome, cause=cause)
    if cause:
        logger.error(cause)
        sys.exit(1)


def _handle_stop_signals(handler: Callable[[int, Any], None]) -> None:
    """Ctrl-C brings both signals. With SIG_IGN, Python would report the second as an error."""
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, handler)


def _classify_error(error: BaseException, pair_directory: Path) -> tuple[Outcome, str]:
    if isinstance(error, Interrupted):
        return "interrupted", f"stopped: {error}. Run the same command to resume."
    if isinstance(error, UserError):
        return "failed", str(error)
    # Libraries report a failed write as errors of their own, or die of it.
    if getattr(error, "errno", None) in DISK_FULL_ERRNOS or is_disk_full(pair_directory):
        return "failed", describe_full_disk(
            Path(getattr(error, "filename", None) or pair_directory)
        )
    if isinstance(error, MemoryError | BrokenExecutor) or "can't allocate memory" in str(error):
        return "out of memory", "ran out of memory, or one of its workers was killed."
    if isinstance(error, OSError):
        return "failed", f"{error}. Fix that and run the same command to resume."
    logger.error("unexpected error", exc_info=error)
    return "failed", f"{type(error).__name__}: {error}"
