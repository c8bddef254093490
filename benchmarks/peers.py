"""Peer tools, each installed into a separate virtual environment on first use."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PEERS_DIRECTORY = Path(os.environ.get("NMTFLOW_PEERS", Path.home() / ".cache" / "nmtflow-peers"))
TORCH_REQUIREMENT = "torch==2.13.0"
PIP_INSTALL_STEPS = {
    "eole": [[TORCH_REQUIREMENT], ["eole==0.6.4", "aiohttp"]],
    "opennmt": [
        [
            TORCH_REQUIREMENT,
            "numpy<2",
            "configargparse",
            "ctranslate2",
            "tensorboard",
            "pyonmttok",
            "pyyaml",
        ],
        ["numpy<2", "sacrebleu", "rapidfuzz", "pyahocorasick", "fasttext-wheel", "spacy", "six"],
        ["--no-deps", "OpenNMT-py==3.5.1"],
    ],
    # systran-align has wheels up to Python 3.11.
    "text": [["opusfilter==3.3.*", "py3langid<0.4", "pyonmttok", "systran-align", "eflomal"]],
}


class Result(NamedTuple):
    """One row of ratios.tsv. The field names are its column names."""

    peer: str
    ratio: float
    nmtflow: float
    peer_figure: float
    unit: str
    variant: str = ""
    nmtflow_mb: float | None = None
    peer_mb: float | None = None

    @classmethod
    def from_measurements(cls, peer, measurement, peer_measurement, unit, variant=""):
        """Build a row from the (speed, memory in MB) measurements of nmtflow and of the peer."""
        (speed, memory_mb), (peer_speed, peer_mb) = measurement, peer_measurement
        return cls(peer, speed / peer_speed, speed, peer_speed, unit, variant, memory_mb, peer_mb)


def get_peer_executable(environment_name, executable_name):
    """Return the path of `executable_name`, creating the virtual environment if needed."""
    venv_directory = PEERS_DIRECTORY / environment_name
    if not (venv_directory / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True)
        for packages in PIP_INSTALL_STEPS[environment_name]:
            subprocess.run(
                [venv_directory / "bin/pip", "install", "--quiet", *packages], check=True
            )
        (venv_directory / "ready").touch()
    return venv_directory / "bin" / executable_name
