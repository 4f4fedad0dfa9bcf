"""Times the steps of Ultralytics' own `train`, through its public callbacks. Loading a batch is left out."""

import os
from pathlib import Path

from measure import Stopwatch, report, settings

folder = Path(settings["folder"])
os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(folder), YOLO_VERBOSE="false")

import torch
import ultralytics
from PIL import Image

# It would download a font for its plots.
(ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf").touch()
ultralytics.settings.update({"sync": False})

size, batch, repeats = settings["size"], settings["batch"], settings["repeats"]
# The boxes of contestants/training.js.
rows = [f"{at % 2} {1.5 * side} {1.6 * side} {side} {1.2 * side}" for at, side in enumerate([0.1, 0.2, 0.3, 0.4])]
for part in ["images", "labels"]:
    (folder / part).mkdir(exist_ok=True)
for index in range(batch * (repeats + 2)):
    Image.frombytes("RGB", (size, size), os.urandom(3 * size * size)).save(folder / "images" / f"{index}.jpg")
    (folder / "labels" / f"{index}.txt").write_text("\n".join(rows))
(folder / "data.yaml").write_text("train: images\nval: images\nnames: [a, b]\n")


class Done(Exception):
    """Spares the validation after the epoch."""


def stop(_):
    raise Done


watch = Stopwatch()
model = ultralytics.YOLO("yolo11n.yaml")
# Left alone, it keeps a core free.
model.add_callback("on_train_start", lambda _: torch.set_num_threads(settings["cores"]))
model.add_callback("on_train_batch_start", lambda _: watch.start())
model.add_callback("on_train_batch_end", lambda _: watch.stop())
model.add_callback("on_train_epoch_end", stop)
try:
    # With nbs at the batch size, every batch ends in an update, as ours does.
    model.train(
        data=str(folder / "data.yaml"), project=str(folder), epochs=1, imgsz=size, batch=batch, nbs=batch,
        optimizer="AdamW", mosaic=0, workers=0, amp=False, plots=False, pretrained=False,
    )
except Done:
    report(f"{model.trainer.device}, Ultralytics {ultralytics.__version__}, PyTorch {torch.__version__}", watch, 2)
