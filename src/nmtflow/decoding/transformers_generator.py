"""Beam search with `transformers.generate`, for the models that CTranslate2 cannot run."""

from collections.abc import Sequence

import torch

from nmtflow.decoding.generation import (
    MAX_POSITIONS,
    Generation,
    GenerationOptions,
    get_max_generation_length,
    split_into_batches,
)
from nmtflow.models.hardware import choose_device, choose_dtype
from nmtflow.models.huggingface import PretrainedTokenizer, load_network
from nmtflow.models.pretrained import PretrainedModel

MAX_BATCH_TOKENS = {"cpu": 4_000, "cuda": 16_000}
"""The limit on source tokens times beam size in one batch, by device type."""


class TransformersGenerator:
    """It returns no attention, so words are aligned by their position and spelling."""

    def __init__(self, model: PretrainedModel, device: str, precision: str) -> None:
        self._device = choose_device(device)
        dtype = choose_dtype(self._device, "fp32" if precision in ("auto", "int8") else precision)
        self._network = load_network(model).to(self._device, dtype).eval()
        self._tokenizer = PretrainedTokenizer(model)
        vocabulary = self._tokenizer.tokenizer.get_vocab()
        self.pieces: Sequence[str] = sorted(vocabulary, key=vocabulary.get)
        self.characters = self._tokenizer.characters

    def split_subwords(self, text: str) -> list[str]:
        return list(self._tokenizer.tokenizer.tokenize(text))

    def generate_texts(
        self, texts: Sequence[str], options: GenerationOptions, return_attention: bool
    ) -> list[list[Generation]]:
        tokenizer, prompt = self._tokenizer.tokenizer, self._tokenizer.prompt
        sources = [tokenizer(prompt + text)["input_ids"][:MAX_POSITIONS] for text in texts]
        beam_size = max(options.beam_size, options.n_best)
        max_tokens = MAX_BATCH_TOKENS[self._device.type] // beam_size
        results = {}
        for batch in split_into_batches(list(map(len, sources)), max_tokens):
            generations = self._generate_batch(
                [sources[index] for index in batch], beam_size, options.length_penalty
            )
            for row, index in enumerate(batch):
                results[index] = generations[row * beam_size : (row + 1) * beam_size]
        return [results[index] for index in range(len(texts))]

    @torch.inference_mode()
    def _generate_batch(
        self, sources: list[list[int]], beam_size: int, length_penalty: float
    ) -> list[Generation]:
        tokenizer, forced_id = self._tokenizer.tokenizer, self._tokenizer.forced_bos_id
        inputs = tokenizer.pad({"input_ids": sources}, return_tensors="pt").to(self._device)
        output_ids = self._network.generate(
            **inputs,
            **({} if forced_id is None else {"forced_bos_token_id": forced_id}),
            do_sample=False,
            num_beams=beam_size,
            num_return_sequences=beam_size,
            length_penalty=length_penalty,
            max_new_tokens=get_max_generation_length(len(sources[0])),
        )
        prefix_length = 1 if forced_id is None else 2
        texts = tokenizer.batch_decode(output_ids[:, prefix_length:], skip_special_tokens=True)
        scores = [
            score
            for source, beam in zip(sources, output_ids.split(beam_size), strict=True)
            for score in self._score_beam(source, beam, length_penalty)
        ]
        return [
            Generation(" ".join(text.split()), score, len(tokenizer.tokenize(text)), None)
            for text, score in zip(texts, scores, strict=True)
        ]

    def _score_beam(
        self, source: list[int], output_ids: torch.Tensor, length_penalty: float
    ) -> list[float]:
        """`generate` returns scores only with the logits of all steps, which take gigabytes."""
        labels = output_ids[:, 1:]
        is_eos = labels == self._tokenizer.tokenizer.eos_token_id
        mask = is_eos.cumsum(1) - is_eos.long() == 0
        lengths = mask.sum(1)
        length = int(lengths.max())
        input_ids = torch.tensor([source] * len(labels), device=self._device)
        logits = self._network(input_ids, decoder_input_ids=output_ids[:, :length]).logits
        log_probs = logits.float().log_softmax(2).gather(2, labels[:, :length, None])[..., 0]
        mask[:, 0] &= self._tokenizer.forced_bos_id is None
        return list(((log_probs * mask[:, :length]).sum(1) / lengths**length_penalty).tolist())
