"""An HTTP translation server that implements the LibreTranslate API."""
