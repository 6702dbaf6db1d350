"""Training batches. Each follows from the seed, its step and the draws, so runs resume exactly."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fracas.inference.inputs import InputMaker, Inputs
from fracas_export.architecture import CALM, Architecture
from fracas_export.networks.base import stack_clips
from fracas_export.training import augment, disturb
from fracas_export.training.cache import Decoded
from fracas_export.training.dataset import Clip
from fracas_export.training.draws import Draws, Span
from fracas_export.training.recipes import Recipe
from fracas_export.training.team import Team

Example = tuple[list[Inputs], Tensor]
Batch = tuple[dict[str, Tensor], Tensor, Tensor]
"""Clips by input name, a probability for each class, and each one's span (-1 for none)."""

# A fresh state is filled with a still picture, so stills are taught as calm whatever they show,
# but only mildly: a very sure "calm" would outvote the first seconds of a fight.
_STILL_SHARE = 0.04
_DOUBT = {"still": 0.3, CALM: 0.12}
_USUAL_DOUBT = 0.02
# A lull that the teacher scores 0 gets a target halfway between the classes.
_TEACHER_WEIGHT = 1.0


def inputs_of(
    architecture: Architecture, frames: np.ndarray, times: np.ndarray
) -> Iterator[Inputs]:
    """What the runtime would feed for these steps. Equal times mean a frame that is held."""
    maker = InputMaker(architecture.inputs, architecture.flow)
    yield (inputs := maker.make(frames[0], None))
    for frame, elapsed in zip(frames[1:], np.abs(np.diff(times)), strict=True):
        inputs = maker.make(frame, float(elapsed)) if elapsed else inputs
        yield inputs


def whole_clip(architecture: Architecture, decoded: Decoded) -> tuple[np.ndarray, np.ndarray]:
    """The frames that the network's paper takes from a clip, and their times."""
    steps = decoded.steps()
    if architecture.network == "mdcn":
        steps = steps[np.arange(architecture.window).clip(max=len(steps) - 1)]
    return steps["pixels"], steps["time"]


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset):
    clips: Sequence[Decoded]
    architecture: Architecture
    recipe: Recipe
    context: int
    seed: int
    team: Team = field(default_factory=Team)
    teacher_scores: Mapping[Clip, np.ndarray] = field(default_factory=dict)
    """The verifier's score for each step of the fight clips."""

    def __len__(self) -> int:
        per_epoch = math.ceil(len(self.clips) / self.recipe.batch)
        return self.recipe.steps or self.recipe.epochs * per_epoch

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.clips, self.recipe.favoured)

    def __getitem__(self, step: int) -> Batch:
        """This process's share of the step's batch."""
        random = common = np.random.default_rng([self.seed, step])
        if self.team.size > 1:
            random = np.random.default_rng([self.seed, step, 1 + self.team.rank])
        if self.recipe.paper:
            examples = [
                self._whole_clip(clip, random) for clip in self.team.share(self._in_turn(step))
            ]
            spans = [-1] * len(examples)
        else:
            cropped = step < self.recipe.cropped_share * len(self)
            spans = list(self.team.share(self.draws.draw(self.recipe.batch, common)))
            examples = [self._stretch(self.draws.spans[i], cropped, random) for i in spans]
            if self.recipe.pasted_share and CALM in self.architecture.classes:
                set_names = [self.draws.spans[index].decoded.clip.set for index in spans]
                examples = self._pasted(examples, set_names, random)
        stacked = stack_clips([steps for steps, _ in examples])
        return stacked, torch.stack([target for _, target in examples]), torch.tensor(spans)

    def _in_turn(self, step: int) -> list[Decoded]:
        epoch, place = divmod(step, math.ceil(len(self.clips) / self.recipe.batch))
        order = np.random.default_rng([self.seed, epoch, 0]).permutation(len(self.clips))
        return [self.clips[i] for i in order[place * self.recipe.batch :][: self.recipe.batch]]

    def _whole_clip(self, decoded: Decoded, random: np.random.Generator) -> Example:
        frames, times = whole_clip(self.architecture, decoded)
        if self.architecture.network == "mdcn":
            frames = augment.brightened_and_rotated(frames, random)
        target = self._target(decoded.clip.label, 0)
        return list(inputs_of(self.architecture, frames, times)), target

    def _stretch(self, span: Span, cropped: bool, random: np.random.Generator) -> Example:
        steps, label = span.decoded.steps(), span.decoded.clip.label
        # One frame more, since the first has no flow.
        offsets = np.arange(self.recipe.scored_frames + self.context + 1)
        doubt, pace = _DOUBT.get(label, _USUAL_DOUBT), random.random()
        if CALM in self.architecture.classes and pace < _STILL_SHARE:
            offsets, label, doubt = 0 * offsets, CALM, _DOUBT["still"]
        elif pace > 0.85:
            offsets -= offsets % 2  # a camera at half the analysis rate
        elif pace > 0.75 and label == CALM and len(steps) > 2 * len(offsets):
            offsets *= 2  # people in a hurry
        # Past a clip's ends the picture is held, as it is when a camera starts.
        overhang = self.context // 4
        earliest = span.start - overhang
        latest = max(min(span.stop, len(steps) - 1 - offsets[-1] + overhang), earliest)
        choices = [
            (first + offsets).clip(0, len(steps) - 1)
            for first in random.integers(earliest, latest + 1, self.recipe.tries_for_motion)
        ]
        teacher_scores = self.teacher_scores.get(span.decoded.clip)
        if teacher_scores is None or label == CALM:
            chosen = max(choices, key=lambda choice: _motion(steps["pixels"], choice))
        else:
            chosen = max(choices, key=lambda choice: teacher_scores[choice].mean())
            doubt = max(doubt, _TEACHER_WEIGHT * (1 - teacher_scores[chosen].mean()))
        chosen = chosen[:: -1 if random.random() < 0.25 else 1]
        hurried = offsets[1] == 2
        width, height = self.architecture.size
        size = (width // 2, height // 2) if cropped else (width, height)
        distinct, places = np.unique(chosen, return_inverse=True)
        frames = steps["pixels"][distinct]
        if (
            self.recipe.disturbed_share
            and random.random() < self.recipe.disturbed_share
            and len(frames) > 1
        ):
            frames = disturb.disturbed(frames, random)
        frames = augment.as_another_camera(frames, size, random)[places]
        inputs = list(inputs_of(self.architecture, frames, steps["time"][chosen] / (1 + hurried)))
        return inputs[1:], self._target(label, doubt)

    def _pasted(
        self, examples: list[Example], set_names: list[str], random: np.random.Generator
    ) -> list[Example]:
        """The batch's own calm examples serve as the scenes."""
        calm = self.architecture.classes.index(CALM)
        scenes = [steps for steps, target in examples if target.argmax() == calm]
        results = []
        for (steps, target), set_name in zip(examples, set_names, strict=True):
            if scenes and random.random() < self.recipe.pasted_share:
                # People in the favoured sets are already small, and would shrink to nothing.
                min_scale = 0.5 if set_name in self.recipe.favoured else 0.2
                scene = scenes[random.integers(len(scenes))]
                steps = disturb.pasted(steps, scene, random.uniform(min_scale, 0.85), random)
            results.append((steps, target))
        return results

    def _target(self, label: str, doubt: float) -> Tensor:
        classes = self.architecture.classes
        target = torch.full((len(classes),), doubt / len(classes))
        target[classes.index(label)] += 1 - doubt
        return target


def _motion(frames: np.ndarray, chosen: np.ndarray) -> float:
    first, last = (frames[chosen[len(chosen) * third // 3], ::8, ::8] for third in (1, 2))
    return float(np.abs(first.astype(int) - last).mean())
