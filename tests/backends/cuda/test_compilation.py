import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nmtflow.backends import cuda


@pytest.mark.slow
@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile_once_and_the_loss_traces_as_one_graph(capability, tmp_path):
    script = Path(__file__).with_name("compile_kernels.py")
    paths = os.pathsep.join([str(script.parents[2]), *sys.path])
    variables = {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path), "PYTHONPATH": paths}
    command = [sys.executable, script, str(capability)]
    output = subprocess.check_output(command, env=os.environ | variables)
    first_counts, last_counts, graph_count = json.loads(output)
    source = "".join(path.read_text() for path in Path(cuda.__file__).parent.glob("*.py"))
    assert set(first_counts) == set(re.findall(r"def ([a-z]\w+_kernel)\(", source))
    assert last_counts == first_counts
    assert graph_count == 1
