"""DeBERTa's forward pass for short texts, with the weights and the results of transformers' own.

That one pads, compares every token with 512 relative positions, and finishes the last layer for tokens that nobody
reads. This one does none of those, and can multiply in bfloat16.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from selfdx.cpu.matmul import Product, product_by

ROWS = 512


class ShortTextClassifier:
    def __init__(self, model: Any, longest: int, dtype: torch.dtype) -> None:
        """Any adapter must be merged. `dtype` is that of the large products; all else stays in float32."""
        self._model = model
        self._dtype = dtype
        self._heads = model.config.num_attention_heads
        self._longest = longest
        self._product = cache(self._make_product)
        self._by_distance = cache(self._project_distances)

    def logits(self, texts: Sequence[Sequence[int]]) -> torch.Tensor:
        """The texts' tokens are laid end to end, and meet only in attention."""
        deberta = self._model.deberta
        lengths = [len(text) for text in texts]
        tokens = torch.tensor([token for text in texts for token in text], device=self._model.device)
        states = deberta.embeddings.LayerNorm(deberta.embeddings.word_embeddings(tokens))
        for layer in deberta.encoder.layer:
            attended = self._attention(layer.attention.self, states, lengths)
            if layer is deberta.encoder.layer[-1]:
                # Only each text's first token is classified.
                firsts = torch.tensor([0, *lengths[:-1]]).cumsum(dim=0)
                states, attended = states[firsts], attended[firsts]
            states = layer.attention.output.LayerNorm(states + self._linear(layer.attention.output.dense, attended))
            widened = torch.nn.functional.gelu(self._linear(layer.intermediate.dense, states))
            states = layer.output.LayerNorm(states + self._linear(layer.output.dense, widened))
        logits: torch.Tensor = self._model.classifier(self._model.pooler(states[:, None]))
        return logits

    def _attention(self, attention: Any, states: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        """A score has three terms: query with key, query with the distance's key, and key with the distance's query."""
        inputs = states.to(self._dtype)
        layers = (attention.query_proj, attention.key_proj, attention.value_proj)
        by_text = [torch.split(self._by_head(self._linear(layer, inputs)), lengths, dim=1) for layer in layers]
        distance_queries, distance_keys = self._by_distance(attention)
        outputs = []
        for queries, keys, values in zip(*by_text, strict=True):
            _, length, size = queries.shape
            within_reach = slice(self._longest - length, self._longest + length - 1)
            scores = (queries @ keys.mT).float()
            scores += _by_token(queries @ distance_keys[:, within_reach].mT)
            scores += _by_token(keys @ distance_queries[:, within_reach].mT).mT
            weights = (scores / (3 * size) ** 0.5).softmax(dim=2)
            outputs.append((weights.to(values.dtype) @ values).transpose(0, 1))
        return torch.cat(outputs).flatten(1)

    def _project_distances(self, attention: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Give a query and a key for each distance to another token, from the furthest back to the furthest ahead."""
        encoder = self._model.deberta.encoder
        ahead = torch.arange(1 - self._longest, self._longest)
        buckets = make_log_bucket_position(ahead, encoder.position_buckets, encoder.max_relative_positions).long()
        embeddings = encoder.get_rel_embedding()
        queries = attention.query_proj(embeddings[encoder.position_buckets + buckets])
        keys = attention.key_proj(embeddings[encoder.position_buckets - buckets])
        return self._by_head(queries.to(self._dtype)), self._by_head(keys.to(self._dtype))

    def _by_head(self, vectors: torch.Tensor) -> torch.Tensor:
        return vectors.view(len(vectors), self._heads, -1).transpose(0, 1)

    def _linear(self, layer: Any, inputs: torch.Tensor) -> torch.Tensor:
        return self._product(layer)(inputs.to(self._dtype))

    def _make_product(self, layer: Any) -> Product:
        return product_by(layer.weight.to(self._dtype), layer.bias.to(self._dtype), ROWS)


def _by_token(by_distance: torch.Tensor) -> torch.Tensor:
    """Turn [head, token, distance] into [head, token, other token]. Each token's row starts one place earlier."""
    heads, length, distances = by_distance.shape
    return by_distance.as_strided((heads, length, length), (length * distances, distances - 1, 1), length - 1)
