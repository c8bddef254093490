"""Tiny Hugging Face models with random weights, and with tokenizers of the real classes."""

import io
import json
import random
import string

import torch
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

ARCHITECTURES = ["marian", "nllb", "m2m100", "t5", "mbart"]
"""All translate en-fr. Only `marian` states its pair, and `mbart` does not use CTranslate2."""
LAYER_SIZES = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
    "max_position_embeddings": 512,
    "scale_embedding": True,
    "init_std": 0.5,
    "forced_eos_token_id": None,
}


def train_sentencepiece(path):
    generator, buffer = random.Random(0), io.BytesIO()
    words = "the a dog cat runs sleeps in garden le un chien chat court dort dans jardin".split()
    words += string.ascii_letters + string.digits + ".,:;!?'\"()%$/-éèàç"
    SentencePieceTrainer.train(
        sentence_iterator=(" ".join(generator.choices(words, k=8)) for _ in range(300)),
        model_writer=buffer,
        vocab_size=120,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(buffer.getvalue())
    processor = SentencePieceProcessor(model_proto=buffer.getvalue())
    return [(processor.id_to_piece(i), processor.get_score(i)) for i in range(3, len(processor))]


def save_random_model(architecture, directory, target_tokens=()):
    """Write a model of `architecture`. `target_tokens`, such as >>fra<<, are for `marian`."""
    import transformers

    directory.mkdir(parents=True, exist_ok=True)
    subwords_path, vocabulary_path = directory / "subwords.spm", directory / "vocab.json"
    scored_pieces = train_sentencepiece(subwords_path)
    pieces = [piece for piece, _ in scored_pieces]
    fairseq_tokens = ["<s>", "<pad>", "</s>", "<unk>"]
    tokens = [*fairseq_tokens, *pieces]
    if architecture == "marian":
        tokens = ["</s>", "<unk>", *pieces, *target_tokens, "<pad>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    vocabulary_path.write_text(json.dumps(vocabulary))
    if architecture == "marian":
        tokenizer = transformers.MarianTokenizer(
            *map(str, (subwords_path, subwords_path, vocabulary_path)),
            source_lang="en",
            target_lang="ROMANCE" if target_tokens else "fr",
        )
        config = transformers.MarianConfig(
            vocab_size=len(tokens),
            pad_token_id=len(tokens) - 1,
            decoder_start_token_id=len(tokens) - 1,
            eos_token_id=0,
            **LAYER_SIZES,
        )
    elif architecture == "m2m100":
        tokenizer = transformers.M2M100Tokenizer(str(vocabulary_path), str(subwords_path))
        config = transformers.M2M100Config(vocab_size=len(tokens) + 108, **LAYER_SIZES)
    elif architecture == "nllb":
        tokenizer = transformers.NllbTokenizer(vocab=vocabulary, merges=[])
        config = transformers.M2M100Config(vocab_size=len(tokenizer) + 2, **LAYER_SIZES)
    elif architecture == "mbart":
        special_pieces = [(token, 0.0) for token in fairseq_tokens]
        tokenizer = transformers.MBart50Tokenizer(vocab=special_pieces + scored_pieces)
        config = transformers.MBartConfig(
            vocab_size=len(tokenizer), decoder_start_token_id=2, **LAYER_SIZES
        )
    else:
        special_pieces = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
        tokenizer = transformers.T5Tokenizer(vocab=special_pieces + scored_pieces, extra_ids=0)
        config = transformers.T5Config(
            vocab_size=len(tokenizer) + 3,
            d_model=32,
            d_kv=16,
            d_ff=64,
            num_layers=2,
            num_heads=2,
            decoder_start_token_id=0,
            initializer_factor=3.0,
            task_specific_params={"translation_en_to_fr": {"prefix": "to French: "}},
        )
    torch.manual_seed(0)
    network = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if architecture == "mbart":
        network.final_logits_bias[0, tokenizer.all_special_ids] = -20
    network.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    subwords_path.unlink()
    return directory
