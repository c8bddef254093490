import pytest

from nmtflow.config.load import _load_site
from nmtflow.utils.errors import UserError


@pytest.fixture
def load_site(tmp_path):
    def load_text(text):
        (tmp_path / "site.yaml").write_text(text)
        return _load_site(None, tmp_path / "site.yaml")

    return load_text


@pytest.mark.parametrize(
    "name", ["0123456", "1_000", "0x1F", "1.10", "no", "2027-01-01", "v100-32"]
)
def test_names_are_read_as_typed(load_site, name):
    site = load_site(f"account: {name}\ngpu_model: {name}\nrules: {{train: {{partition: {name}}}}}")
    assert (site.account, site.gpu_model, site.get_resources("train").partition) == (name,) * 3


def test_other_values_keep_their_types(load_site):
    site = load_site(
        "tensorboard: yes\nqos:\nsetup: module load cuda\nrules:\n"
        "  train: &large {gpus: 2, memory_gb: 0.5, sbatch_args: [--exclude n1, --exclusive]}\n"
        "  evaluate: {<<: *large, gpus: 1}"
    )
    assert (site.tensorboard, site.qos, site.setup) == (True, None, ["module load cuda"])
    resources = site.get_resources("evaluate")
    assert (resources.gpus, resources.memory_gb) == (1, 0.5)
    assert resources.sbatch_args == ["--exclude", "n1", "--exclusive"]


@pytest.mark.parametrize(
    ("gres", "gpu_model", "other_gres"),
    [
        ("gpu", None, []),
        ("gpu:1", None, []),
        ("gpu:1g.10gb:1,lscratch:100", "1g.10gb", ["lscratch:100"]),
        ("gpumem:20g", None, ["gpumem:20g"]),
    ],
)
def test_gres_is_split_into_gpus_and_other_resources(load_site, gres, gpu_model, other_gres):
    site = load_site(f"gres: {gres}")
    assert (site.get_gpu_model(), site.list_other_gres()) == (gpu_model, other_gres)


def test_cpu_only_site_requests_no_gpu_by_default(load_site):
    assert load_site("device: cpu").get_resources("train").gpus == 0
    assert load_site("device: cpu\nrules: {train: {gpus: 2}}").get_resources("train").gpus == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules: {train: {minutes: 12:00:00}}", "rules.train.minutes is '12:00:00'"),
        ("rules: {clean: {nodes: 2}}", "rules.clean.nodes must be 1"),
        ("rules: {train: {sbatch_args: [-N2]}}", "rules.train.sbatch_args: -N .*`nodes`"),
        ("rules: {train: {sbatch_args: [--time 5]}}", "--time .*`minutes`"),
        ("rules: {train: {sbatch_args: ['--gres=gpu:2']}}", "`gpus`"),
        ("gres: gpu:a100:4", "rules.evaluate.gpus is 1"),
        ("gres: gpu:a100\ngpu_model: h100", "gpu_model is h100"),
    ],
)
def test_contradictory_settings_name_their_key(load_site, text, message):
    with pytest.raises(UserError, match=f"site.yaml: .*{message}"):
        load_site(text)
