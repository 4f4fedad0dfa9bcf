import hashlib
import json
from pathlib import Path

from measure import measure, settings
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

problem = json.loads((Path(settings["folder"]) / "problem.json").read_text())
stats = []


def step():
    truth = COCO()
    truth.dataset = problem["groundTruth"]
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(problem["results"]), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    stats[:] = [f"{value:.9f}" for value in evaluation.stats]


def notes():
    return {"AP": stats[0], "digest of all 12": hashlib.sha256(",".join(stats).encode()).hexdigest()[:8]}


measure("CPU", step, notes)
