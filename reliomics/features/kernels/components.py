"""Connected components of the voxels that have the same level and the same word."""

import numpy as np

from reliomics.features.kernels import STRIP_LENGTH
from reliomics.features.kernels.jit import helper
from reliomics.features.kernels.lanes import bit_count, load_strip, lowest_bit, store_strip, where
from reliomics.features.kernels.neighbours import COVERING_BITS, SAME_LEVEL_BITS

_BACKWARD_BITS = 0x2AAAAAA
"""The bits of a neighbour summary for the neighbours that precede the voxel."""

ComponentGraph = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each component's first voxel, its size, and the offsets and entries of its adjacency list in CSR format."""


@helper
def _find_links(summary: np.ndarray, redundant_bits: np.ndarray) -> np.ndarray:
    """Return each voxel's bits of the preceding neighbours of its level, except those reached through another."""
    links = np.empty(summary.shape[1], np.int32)
    for start in range(0, links.size - STRIP_LENGTH, STRIP_LENGTH):
        same_level = load_strip(summary[SAME_LEVEL_BITS], start)
        kept, connected_in_all_masks = (
            same_level & _BACKWARD_BITS,
            same_level & load_strip(summary[COVERING_BITS], start),
        )
        for direction in range(1, redundant_bits.size, 2):
            kept = where(connected_in_all_masks & (1 << direction) > 0, kept & ~redundant_bits[direction], kept)
        store_strip(links, start, kept)
    return links


@helper
def _label_components(
    words: np.ndarray, voxels: np.ndarray, links: np.ndarray, signed_steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each voxel's label, and the pairs of labels that touch. A label is a component's first index in `voxels`.

    This is union-find. Most voxels have at most one link, which is handled without a branch.
    """
    voxel_labels, parent = np.empty(words.size, np.uint32), np.empty(voxels.size, np.uint32)
    multi_link_voxels, multi_link_count, link_count = np.empty(voxels.size, np.uint32), 0, 0
    for k, voxel in enumerate(voxels):
        link = links[k] & -links[k]
        other = np.uint64(voxel + signed_steps[lowest_bit(link | 1 << signed_steps.size - 1)])
        link &= -(words[other] == words[voxel])
        voxel_labels[voxel] = k
        parent[k] = voxel_labels[voxel] = voxel_labels[other if link else np.uint64(voxel)]
        links[k] ^= link
        multi_link_voxels[np.uint64(multi_link_count)] = k
        multi_link_count, link_count = multi_link_count + (links[k] != 0), link_count + bit_count(links[k])
    pairs, pair_count = np.empty((link_count + 1, 2), np.uint32), 0
    for k in multi_link_voxels[:multi_link_count]:
        remaining, word = np.int64(links[k]), words[voxels[k]]
        while remaining:
            voxel, remaining = np.uint64(voxels[k] + signed_steps[lowest_bit(remaining)]), remaining & (remaining - 1)
            root, other = parent[parent[k]], parent[voxel_labels[voxel]]
            if words[voxel] != word:
                pairs[np.uint64(pair_count), 0], pairs[np.uint64(pair_count), 1] = root, other
                pair_count += words[voxel] & word != 0
                continue
            while (parent[root] != root) | (parent[other] != other):
                parent[root], parent[other] = parent[parent[root]], parent[parent[other]]
                root, other = parent[root], parent[other]
            parent[k] = parent[voxel_labels[voxel]] = parent[max(root, other)] = min(root, other)
    for k in range(voxels.size):
        parent[k] = parent[parent[k]]
    return parent, pairs[:pair_count]


@helper
def find_components(
    words: np.ndarray, voxels: np.ndarray, summary: np.ndarray, signed_steps: np.ndarray, redundant_bits: np.ndarray
) -> ComponentGraph:
    """Build the graph in which components are adjacent if they have the same level, touch, and share a mask.

    `signed_steps` has the step for each bit of `summary`, and `redundant_bits` the links that it makes redundant.
    """
    labels, pairs = _label_components(words, voxels, _find_links(summary, redundant_bits), signed_steps)
    first_voxels, sizes, component_count = (
        np.empty(labels.size, np.uint32),
        np.zeros(labels.size, np.uint32),
        np.uint32(0),
    )
    for k in range(labels.size):  # relabel from 0: a root gets the next label, and other voxels their root's
        root, first_voxels[component_count] = labels[k], k
        labels[k] = component_count
        labels[k] = labels[root]
        sizes[labels[k]] += 1
        component_count = np.uint32(component_count + (root == k))
    starts, adjacency = np.zeros(component_count + 1, np.uint32), np.empty(pairs.size, np.uint32)
    for k in range(len(pairs)):  # a counting sort
        for side in range(2):
            pairs[k, side] = labels[pairs[k, side]]
            starts[pairs[k, side]] += 1
    for k in range(component_count):
        starts[k + 1] += starts[k]
    for k in range(len(pairs)):
        for side in range(2):
            starts[pairs[k, side]] -= 1
            adjacency[starts[pairs[k, side]]] = pairs[k, 1 - side]
    return first_voxels[:component_count], sizes, starts, adjacency
