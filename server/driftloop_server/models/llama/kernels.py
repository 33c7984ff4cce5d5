"""Chooses the fastest of llama.cpp's kernels that give a row the same bits in any pass."""

import os
import re
from dataclasses import dataclass, replace

import llama_cpp as llama

from driftloop_server.models.llama import native

WIDE_PASS_TOKENS = 508  # for a model that cannot be exact anyway
BLOCK_TOKENS = 256
_BLAS_PASS_TOKENS = 28  # BLAS takes over at 32 rows, and rounds differently
_TILE_COLUMNS = 256
_NEVER_REPACKED = re.compile(r"Q[356]_K|IQ[123]|IQ4_XS")  # so all their matrices take tiles
_TILED_OR_REPACKED = re.compile(r"Q[24]_K")


@dataclass(frozen=True)
class Kernels:
    """These say how a model's passes are computed, and what they cost.

    Attributes:
        repacked: llama.cpp may rearrange the weights for this CPU as they load.
        tiled: K and IQ weights that are not repacked take the tiled kernel, even for few rows.
        pass_tokens: The most rows in a pass of any shape. From 64 on, the CPU's attention rounds
            differently.
        block_tokens: The most rows in a pass that has equally many for each sequence, or 0 if
            that shape has no advantage.
        row_multiple: A pass is padded to a multiple of this. Repacked weights take rows in fours,
            and use another kernel for the rest.
        tile_rows: A pass takes as long as if it had the next multiple of this.
        pass_cost: What a pass costs before its first row, in rows.
        cell_cost: What it costs a row's attention to step over a cell of another sequence, in rows.
    """

    repacked: bool = False
    tiled: bool = False
    pass_tokens: int = 60
    block_tokens: int = 0
    row_multiple: int = 1
    tile_rows: int = 1
    pass_cost: int = 10
    cell_cost: float = 1 / 20_000

    @property
    def most_rows(self) -> int:
        return max(self.pass_tokens, self.block_tokens)

    def cost(self, rows: int) -> int:
        """Returns what a pass of so many rows costs, in rows."""
        return self.pass_cost + rows + -rows % self.tile_rows

    def padded(self, rows: int) -> int:
        """Returns how many rows to compute. One row alone would take a kernel of its own."""
        if not rows:
            return 0
        return max(2, rows + -rows % self.row_multiple)


def kernels_for(weights: llama.llama_model_p, *, gpu: bool, inexact: bool) -> Kernels:
    """Chooses by the model and the CPU alone, so that no timing or setting changes a reply."""
    rewinds = native.rewinds(weights)
    # Experts and recurrent layers get a few rows at a time, which would leave tiles nearly empty.
    is_dense = rewinds and native.setting(weights, "expert_count") in ("", "0")
    tiles = _process_tiles(wanted=is_dense and not gpu, inexact=inexact)
    if gpu:
        return Kernels(repacked=inexact, pass_cost=64, cell_cost=0)
    block_tokens = BLOCK_TOKENS if rewinds else 0
    if inexact:
        return Kernels(repacked=True, block_tokens=block_tokens)
    file_type = native.read_file_type(weights)
    # Every other type of file holds some K-quants, which the tiled kernel is for.
    tiled = tiles and file_type not in ("F32", "F16", "BF16", "Q8_0")
    kernels = Kernels(tiled=tiled, block_tokens=block_tokens)
    if native.has_blas():
        kernels = replace(kernels, pass_tokens=_BLAS_PASS_TOKENS, block_tokens=0)
    if not rewinds:  # llama.cpp splits such a model's pass as it likes, so padding would not hold
        return kernels
    kernels = replace(kernels, repacked=True, row_multiple=4, tile_rows=4)
    # At any other width, few of the matrices can be K-quants.
    is_wide = llama.llama_model_n_embd(weights) % _TILE_COLUMNS == 0
    if not (tiled and is_dense and is_wide):
        return kernels
    if _NEVER_REPACKED.match(file_type):
        return replace(kernels, tile_rows=16, pass_cost=16)
    if _TILED_OR_REPACKED.match(file_type) and kernels.block_tokens and _tiles_beat_repacking():
        return replace(kernels, repacked=False, tile_rows=16, pass_cost=16)
    return kernels


def _tiles_beat_repacking() -> bool:
    """They do in wide passes with VNNI. With plain AVX2 the two are equally fast."""
    return "AVX512_VNNI = 1" in native.build()


_first_choice: list[bool] = []


def _process_tiles(*, wanted: bool, inexact: bool) -> bool:
    """Says whether the tiled kernel is on. llama.cpp asks once, so the first model decides."""
    if not _first_choice:
        _first_choice.append(wanted and not inexact and "AVX2 = 1" in native.build())
        os.environ["GGML_CPU_TILED_MM"] = str(int(_first_choice[0] or inexact))
        os.environ["GGML_CPU_TILED_MM_FORCE"] = str(int(_first_choice[0]))
    return _first_choice[0]
