import struct

from tensorboardX.proto.event_pb2 import Event

from nmtflow.training.checkpoints import ValidationResult
from nmtflow.training.tensorboard import TensorBoardLogger


def iter_logged_scalars(log_directory, tag):
    for path in sorted(log_directory.iterdir()):
        records = path.read_bytes()
        while records:
            (record_size,) = struct.unpack_from("<Q", records)
            event = Event.FromString(records[12 : 12 + record_size])
            records = records[16 + record_size :]
            yield from (
                (event.step, scalar.simple_value)
                for scalar in event.summary.value
                if scalar.tag == tag
            )


def test_each_validation_is_logged_once_after_resuming(tmp_path):
    validations = [
        ValidationResult(10 * index, index, index, 3.0, 20.0, float(index))
        for index in (1, 2, 3, 4)
    ]
    for counts in ((1, 2, 3), (3, 4)):
        logger = TensorBoardLogger(tmp_path / "board")
        for count in counts:
            logger(validations[:count])
    assert list(iter_logged_scalars(tmp_path / "board", "dev/bleu")) == [
        (10, 1),
        (20, 2),
        (30, 3),
        (40, 4),
    ]
