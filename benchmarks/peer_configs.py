"""Training configs of Eole and OpenNMT-py that match an nmtflow model config."""

import yaml
from peers import get_peer_executable


def _build_common_options(directory, settings, step_count):
    """Return the data options and the training options that both peers accept."""
    corpus = {"path_src": f"{directory}/train.src", "path_tgt": f"{directory}/train.tgt"}
    data_options = {
        "data": {"corpus_1": corpus},
        "src_vocab": f"{directory}/vocab.src",
        "tgt_vocab": f"{directory}/vocab.tgt",
        "src_vocab_size": 100_000,
        "tgt_vocab_size": 100_000,
        "save_data": f"{directory}/peer",
        "overwrite": True,
        "report_every": max(1, step_count // 3),
        "seed": 1,
    }
    training_options = {
        "train_steps": step_count,
        "save_checkpoint_steps": 100_000,
        "batch_type": "tokens",
        # The peers count padding tokens, on the longer of the source and target sides.
        "batch_size": settings.batch_size * 8 // 7,
        "bucket_size": 32_768,
        "num_workers": 0,
        "normalization": "tokens",
        "optim": "adam",
        "learning_rate": 3e-4,
        "max_grad_norm": 1.0,
        "label_smoothing": settings.label_smoothing,
        "dropout": [settings.dropout],
        "attention_dropout": [0.0],
    }
    return data_options, training_options


def _build_transformer_options(settings):
    return {
        "layers": settings.encoder_layers,
        "hidden_size": settings.width,
        "heads": settings.heads,
        "transformer_ff": settings.feed_forward,
    }


def build_eole_command(
    directory,
    settings,
    step_count,
    precision="bf16",
    training_overrides=None,
    model_overrides=None,
    overrides=None,
):
    """Write eole.yaml to `directory` and return the command that trains with it."""
    data_options, common_options = _build_common_options(directory, settings, step_count)
    embedding_options = {
        "word_vec_size": settings.width,
        "position_encoding_type": "SinusoidalInterleaved",
    }
    eole_options = {
        "model_path": f"{directory}/eole",
        "compute_dtype": precision,
        "param_init_method": "xavier_uniform",
    }
    model_options = {
        "architecture": "transformer",
        "embeddings": embedding_options,
    } | _build_transformer_options(settings)
    sections = {
        "model": model_options | (model_overrides or {}),
        "training": common_options | eole_options | (training_overrides or {}),
    }
    config = data_options | sections | (overrides or {})
    (directory / "eole.yaml").write_text(yaml.safe_dump(config))
    return get_peer_executable("eole", "eole"), "train", "-config", directory / "eole.yaml"


def build_opennmt_command(directory, settings, step_count, overrides=None):
    """Write opennmt.yaml to `directory` and return the command that trains with it."""
    data_options, training_options = _build_common_options(directory, settings, step_count)
    if settings.architecture == "lstm":
        model_options = {
            "encoder_type": "brnn",
            "input_feed": 1,
            "word_vec_size": settings.embedding,
        }
        model_options |= {"layers": settings.encoder_layers, "hidden_size": settings.width}
    else:
        model_options = dict.fromkeys(("encoder_type", "decoder_type"), "transformer")
        model_options |= _build_transformer_options(settings) | {
            "position_encoding": True,
            "word_vec_size": settings.width,
        }
    config = (
        data_options
        | training_options
        | model_options
        | {"save_model": f"{directory}/opennmt"}
        | (overrides or {})
    )
    (directory / "opennmt.yaml").write_text(yaml.safe_dump(config))
    return get_peer_executable("opennmt", "onmt_train"), "-config", directory / "opennmt.yaml"
