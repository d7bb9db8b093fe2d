"""What a new intervention, probe or engine is written against. docs/extending.md shows how.

These names and those in `selfdx` itself are the whole public API.
"""

from selfdx.core.build import Build
from selfdx.core.records import Message, Pair, Usage
from selfdx.core.settings import NoEffect
from selfdx.evaluate.judges.judge import Assessment, Judge, JudgeItem
from selfdx.evaluate.probes.protocol import Exchange, Metric, Probe, Question, Score
from selfdx.experiment.interventions.protocol import ArmContext, Intervention, Variant
from selfdx.serve.engine import Deployment, Engine, Reply, Request

__all__ = [
    "ArmContext",
    "Assessment",
    "Build",
    "Deployment",
    "Engine",
    "Exchange",
    "Intervention",
    "Judge",
    "JudgeItem",
    "Message",
    "Metric",
    "NoEffect",
    "Pair",
    "Probe",
    "Question",
    "Reply",
    "Request",
    "Score",
    "Usage",
    "Variant",
]
