from selfdx.experiment.experiment import Experiment
from selfdx.train.training import trainings_among


def arms_of(config):
    return Experiment(config).arms


def trainings_of(config, seed=None):
    return trainings_among(Experiment(config, only_seed=seed).builds)


def train_here(config, seed=None):
    """Train in this process, as `selfdx sft` does, and return the trainings."""
    from selfdx.train import worker

    experiment = Experiment(config, only_seed=seed)
    trainings = trainings_among(experiment.builds)
    worker.train_here(trainings, experiment.tracker, experiment.open_folder)
    return trainings
