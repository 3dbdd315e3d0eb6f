"""The training loop.

Every random draw is seeded by its place in the run: epoch, step and shard. So a resumed run needs
no random state, and the result does not depend on which process runs a shard.
"""

import dataclasses
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from lorentzgnn_hypervd.data.loader import Batch, Clip, Sample, load_batches, whole_crops
from lorentzgnn_hypervd.data.scale import measure_scales
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.evaluation.scoring import crop_logits
from lorentzgnn_hypervd.models.calibration import Calibration
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.models.load import MODELS
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import ModelSettings, Settings, TrainSettings
from lorentzgnn_hypervd.training.fine_tuning import read_start
from lorentzgnn_hypervd.training.run import History, Run
from lorentzgnn_hypervd.training.validation import choose_epoch, validate

_STATISTICS_VIDEOS, _STATISTICS_SNIPPETS = 512, 32
_ENOUGH_BATCHES, _SMALL_BATCHES = 10, 20  # in an epoch; small ones are noisier, so it takes more
_LEAST_BATCH_SIZE = 8


class Shard(NamedTuple):
    samples: list[Sample]
    weight: float  # its share of the batch
    seed: int
    ends_step: bool


class _Objective(nn.Module):
    """A model's loss as a module, since DistributedDataParallel sees only ``forward``."""

    def __init__(self, model: Detector, settings: TrainSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def forward(self, batch: Batch, labels: Tensor) -> Tensor:
        s = self.settings
        return self.model.loss(*batch, labels, per_branch=s.branch_loss, q=s.q, pool=s.pool)


def initial_model(settings: ModelSettings, seed: int) -> Detector:
    torch.manual_seed(seed)
    return MODELS[settings.model](settings)


def before_training(trained: Detector, seed: int) -> Detector:
    """The model that a run with this seed began with."""
    model = initial_model(trained.settings, seed)
    model.visual_map, model.audio_map = trained.visual_map, trained.audio_map
    return model


def epoch_shape(samples: int, settings: TrainSettings) -> tuple[int, int]:
    """The passes over the data in one epoch, and the size of a batch."""
    passes = (settings.min_steps - 1) * settings.batch_size // samples + 1
    steps = math.ceil(passes * samples / settings.batch_size)
    if steps >= _ENOUGH_BATCHES or not settings.adapt_to_size:
        return passes, settings.batch_size
    # A model needs hundreds of steps. Small batches give them cheaply; tiny ones are too noisy.
    size = max(_LEAST_BATCH_SIZE, math.ceil(passes * samples / _SMALL_BATCHES))
    size = min(size, settings.batch_size)
    return max(passes, round(_SMALL_BATCHES * size / samples)), size


class Trainer:
    def __init__(
        self,
        run: Run,
        settings: Settings,
        train_videos: list[Video],
        held_videos: list[Video],
        runtime: Runtime,
    ) -> None:
        record = runtime.gather(run.record() if runtime.is_main else {})[0]
        self.extractor, self.earlier_ends = record.get("extractor"), record.get("extended_from", [])
        self.normal_digests = [video.crops[0].digest for video in train_videos if video.label == 0]
        self.run, self.settings, self.runtime = run, settings, runtime
        self.videos, self.held_videos = train_videos, held_videos
        self.samples = whole_crops(train_videos, settings.train.max_snippets)
        self.passes, self.batch_size = epoch_shape(len(self.samples), settings.train)
        self.model = initial_model(settings.model, settings.train.seed).to(runtime.device)
        groups = [{"params": group} for group in self.model.rate_shares().values()]
        self.optimizer = torch.optim.AdamW(
            groups, weight_decay=settings.train.weight_decay, fused=True
        )
        self.scales = measure_scales(train_videos + held_videos)
        self.history: History = []
        self.chosen: Checkpoint  # from the first epoch on
        begun = any(path.exists() for path in (run.last_file, run.best_file, run.result_file))
        self._require_same_everywhere(begun)
        if begun:
            self._restore()
        elif "init" in record:
            self._inherit(read_start(record["init"]))
        elif settings.model.input_std:
            self._fit_inputs()
        self.replica: nn.Module = _Objective(self.model, settings.train)
        if runtime.processes > 1:
            self.replica = DistributedDataParallel(self.replica, broadcast_buffers=False)

    def fit(self, *, tensorboard: bool = False) -> None:
        """Train to the last epoch, and leave the chosen weights in ``model``."""
        done, epochs = len(self.history), self.settings.train.epochs
        steps = math.ceil(self.passes * len(self.samples) / self.batch_size)
        with ExitStack() as stack:
            hidden = not self.runtime.is_main
            bar = tqdm(desc="training", total=epochs * steps, initial=done * steps, disable=hidden)
            stack.enter_context(bar)
            board = None
            if tensorboard and self.runtime.is_main:
                from torch.utils.tensorboard import SummaryWriter

                board = SummaryWriter(self.run.folder / "tensorboard", purge_step=done + 1)
                stack.enter_context(board)
            for epoch in range(done + 1, epochs + 1):
                row = {"epoch": epoch, **self._train_epoch(epoch, bar)}
                held = crop_logits(self.model, self.held_videos, self.runtime)
                row |= validate(self.model, held, self.settings.train.seed, self.runtime)
                if self.history:  # a run of an earlier format goes on with its own measures
                    row = {name: row[name] for name in self.history[0]}
                self.history.append(row)
                last = self._snapshot(held)
                if self.best() is row:
                    self.chosen = dataclasses.replace(last, path=self.run.best_file)
                self._save(last)
                bar.set_postfix(epoch=epoch, loss=row["loss"], val_ap=row["val_ap"], refresh=False)
                if board:
                    for name, value in row.items():
                        board.add_scalar(name, value, epoch)
        self.model.load_state_dict(self.chosen.weights)
        self.model.calibration = self.chosen.calibration or Calibration()

    def best(self) -> dict[str, float]:
        """The measures of the chosen epoch."""
        settings = self.settings.train
        if self.earlier_ends:  # the epochs that could be chosen then still can
            settings = dataclasses.replace(settings, epochs=self.earlier_ends[0])
        return choose_epoch(self.history, settings, self.held_videos)

    def _inherit(self, checkpoint: Checkpoint) -> None:
        """Take its weights, and with them the videos that they have learnt from."""
        self.model.take_weights(checkpoint)
        self.normal_digests = [*dict.fromkeys([*checkpoint.normal_digests, *self.normal_digests])]

    def _fit_inputs(self) -> None:
        """From the middle of each video: few rows, but adjacent ones."""
        samples: list[Sample] = []
        for index in range(0, len(self.videos), math.ceil(len(self.videos) / _STATISTICS_VIDEOS)):
            length = min(self.videos[index].snippets, _STATISTICS_SNIPPETS)
            start = (self.videos[index].snippets - length) // 2
            samples.append((Clip(index, 0, start, start + length, length),))
        audio, device = self.settings.model.audio_dim > 0, self.runtime.device
        (rows,) = load_batches(self.videos, [samples], audio=audio, device=device, workers=0)
        self.model.fit_inputs(*rows)

    def _plan(self, epoch: int) -> list[Shard]:
        """This process's shards for one epoch."""
        s, runtime = self.settings.train, self.runtime
        rng = np.random.default_rng([s.seed, epoch])
        order = np.concatenate([rng.permutation(len(self.samples)) for _ in range(self.passes)])
        plan = []
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            pieces = np.array_split(batch, max(min(s.shards, len(batch)), runtime.processes))
            seeds = np.random.default_rng([s.seed, epoch, start]).integers(2**62, size=len(pieces))
            own = range(runtime.rank, len(pieces), runtime.processes)
            for index in own:
                # A process with nothing left must still join the step, so it runs at weight 0.
                members = pieces[index] if len(pieces[index]) else batch[:1]
                samples = [self.samples[member] for member in members]
                weight = len(pieces[index]) / len(batch)
                plan.append(Shard(samples, weight, int(seeds[index]), index == own[-1]))
        return plan

    def _learning_rate(self, epoch: int) -> float:
        s = self.settings.train
        if not self.earlier_ends:
            return s.rate(epoch)
        # An extension goes on from the rate that was reached, so that it never climbs.
        end = self.earlier_ends[-1]
        return s.rate(epoch) * (self.history[end - 1]["lr"] / s.rate(end))

    def _train_epoch(self, epoch: int, bar: tqdm) -> dict[str, float]:
        runtime = self.runtime
        lr = self._learning_rate(epoch)
        for share, group in zip(self.model.rate_shares(), self.optimizer.param_groups, strict=True):
            group["lr"] = share * lr
        self.model.train()
        plan = self._plan(epoch)
        batches = load_batches(
            self.videos,
            [shard.samples for shard in plan],
            audio=self.settings.model.audio_dim > 0,
            device=runtime.device,
            workers=runtime.workers,
        )
        # The loss stays on the device, which is then waited for once a step.
        loss, waited = torch.zeros((), dtype=torch.float64, device=runtime.device), 0.0
        started = ready = time.perf_counter()
        for shard, batch in zip(plan, batches, strict=True):
            waited += time.perf_counter() - ready
            loss += shard.weight * self._backward(shard, batch).double()
            if shard.ends_step:
                self._step(epoch, loss)
                bar.update()
            ready = time.perf_counter()
        steps, seconds = sum(shard.ends_step for shard in plan), ready - started
        mean_loss = sum(runtime.gather(loss.item())) / steps
        return {"lr": lr, "loss": mean_loss, "seconds": seconds, "data_wait": waited / seconds}

    def _backward(self, shard: Shard, batch: Batch) -> Tensor:
        runtime = self.runtime
        labels = [self.videos[sample[0].video].label for sample in shard.samples]
        torch.manual_seed(shard.seed)
        defer = isinstance(self.replica, DistributedDataParallel) and not shard.ends_step
        with self.replica.no_sync() if defer else nullcontext():  # type: ignore[operator]
            targets = torch.tensor(labels).to(runtime.device, non_blocking=True)
            with runtime.autocast():
                loss = self.replica(batch, targets)
            # Times the number of processes, as DistributedDataParallel averages their gradients.
            (loss * (shard.weight * runtime.processes)).backward()
        return loss.detach()

    def _step(self, epoch: int, loss: Tensor) -> None:
        # Gradients are the same in every process, so all of them stop together.
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        if not (loss + nn.utils.get_total_norm(gradients)).isfinite():
            kept = f"{self.run.last_file} keeps epoch {epoch - 1}" if self.history else "lower --lr"
            raise FloatingPointError(
                f"the loss or its gradient is not finite in epoch {epoch}; {kept}"
            )
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _require_same_everywhere(self, fact: object) -> None:
        if len(set(self.runtime.gather(fact))) > 1:
            raise InputError(f"{self.run.folder}: to resume, every machine must see this folder")

    def _snapshot(self, held: Mapping[Video, np.ndarray]) -> Checkpoint:
        """The model as it is now, calibrated on its logits for the held-out videos."""
        s = self.settings
        weights = {name: x.to("cpu", copy=True) for name, x in self.model.state_dict().items()}
        calibration = dataclasses.replace(
            Calibration.fit(held, rescale=s.train.calibrate),
            false_alarms_per_hour=s.train.false_alarms_per_hour,
        )
        return Checkpoint(
            self.run.last_file,
            s.model,
            weights,
            s.timing,
            calibration=calibration,
            scales=self.scales,
            crops=mode(len(video.crops) for video in self.videos),
            normal_digests=tuple(self.normal_digests),
            extractor=self.extractor,
        )

    def _save(self, last: Checkpoint) -> None:
        if self.runtime.is_main:
            progress = {
                "optimizer": self.optimizer.state_dict(),
                "history": self.history,
                "best_weights": self.chosen.weights,
                "best_calibration": self.chosen.calibration and self.chosen.calibration.to_dict(),
            }
            dataclasses.replace(last, progress=progress).write()
            if self.best() is self.history[-1]:
                self.chosen.write()
            self.run.write_history(self.history)

    def _restore(self) -> None:
        last = self._read_last()
        if last:
            self.optimizer.load_state_dict(last.progress["optimizer"])
            self.history = last.progress["history"]
            self.chosen = dataclasses.replace(
                last,
                path=self.run.best_file,
                weights=last.progress["best_weights"],
                progress={},
                calibration=Calibration.from_dict(last.progress.get("best_calibration")),
            )
        else:
            self.history, self.chosen = self.run.history(), self._read(self.run.best_file)
        self._require_same_everywhere(len(self.history))

        if not self.chosen.calibration:
            self.chosen = self._upgrade(self.chosen)
            if last:
                self._save(self._upgrade(last))
        self._inherit(last or self.chosen)
        if self.runtime.is_main:  # the copies may be damaged, or the run died before it wrote them
            if not self.chosen.is_on_disk():
                self.chosen.write()
                logger.info("restored %s", self.chosen.path)
            if self.run.readable_history() != self.history:
                self.run.write_history(self.history)

    def _read_last(self) -> Checkpoint | None:
        """A run that has all its epochs can do without ``last.pt``."""
        try:
            last = self._read(self.run.last_file)
            if not last.progress:
                raise InputError(f"{last.path}: holds no state to resume from")
        except InputError as error:
            finished = len(self.run.readable_history()) == self.settings.train.epochs
            if finished and self.run.best_file.exists():
                return None
            raise InputError(f"{error}; train anew, with another --out") from None
        return last

    def _read(self, path: Path) -> Checkpoint:
        checkpoint = Checkpoint.read(path)
        if checkpoint.model != self.settings.model:
            raise InputError(f"{path}: belongs to another run")
        return checkpoint

    def _upgrade(self, old: Checkpoint) -> Checkpoint:
        """Give a checkpoint of format 1 a threshold and the scale of its features."""
        self.model.load_state_dict(old.weights)
        new = self._snapshot(crop_logits(self.model, self.held_videos, self.runtime))
        return dataclasses.replace(new, path=old.path)
