"""Download the models that jobs load from the Hugging Face cache."""

import logging
import sys
from pathlib import Path

from nmtflow.evaluation.comet import download_comet_model
from nmtflow.pipeline.job_logging import JobLogHandler
from nmtflow.text.entities.tagger import tag_names
from nmtflow.utils.errors import UserError

logger = logging.getLogger(__name__)


def download_model(model_type: str, model_name: str, log_path: Path) -> None:
    """Run the model on one line, which caches exactly the files that a job will load."""
    JobLogHandler(log_paths=[log_path]).attach_to_logger()
    logger.info(f"caching {model_name}")
    try:
        if model_type == "comet":
            download_comet_model(model_name)
        else:
            list(tag_names(model_name, "Paris"))
    except UserError as error:
        logger.error(error)
        sys.exit(1)
