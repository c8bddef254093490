"""Export of Transformers to CTranslate2.

CTranslate2 is the successor of the C++ decoder in Crego et al. (2016), section 5.4.
"""

from importlib import import_module
from types import ModuleType

from nmtflow.utils.errors import UserError

EXPORT_METADATA_FILE, EXPORT_FORMAT_VERSION = "export.json", 2
"""Version 2 adds Hugging Face models. Other models are still written as version 1."""


def import_ctranslate2() -> ModuleType:
    try:
        return import_module("ctranslate2")
    except ImportError:
        raise UserError('CTranslate2 is not installed. Run: pip install ".[export]"') from None
