from selfdx.experiment.experiment import Experiment
from selfdx.train.training import trainings_among


def arms_of(config):
    return Experiment(config).arms


def trainings_of(config, seed=None):
    return trainings_among(Experiment(config, only_seed=seed).builds)
