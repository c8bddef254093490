"""The public import path of `PostEditor`."""

from nmtflow.post_editing.post_editor import PostEditor

__all__ = ["PostEditor"]
