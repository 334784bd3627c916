"""GA-PLSFC as its paper builds it: DEAP's simple algorithm around scikit-learn's PLS."""

import json
import random
import sys
import time

import numpy as np
from deap import algorithms, base, creator, tools
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

from latentloop.models.sensors.fitness import Fitness

inputs = np.load(sys.argv[1])
X, y = inputs["X"], inputs["y"]
creator.create("Fit", base.Fitness, weights=(1.0,))
creator.create("Choice", list, fitness=creator.Fit)
fast = Fitness(X, y[:, None], list(KFold(5).split(X)))


def with_scikit_learn(choice):
    return (r2_score(y, cross_val_predict(PLSRegression(1), X[:, np.array(choice)], y, cv=5)),)


def all_at_once(_evaluate, choices):
    return map(tuple, fast(np.array(choices))) if choices else []


def clone(choice):
    twin = creator.Choice(choice)
    twin.fitness.wvalues = choice.fitness.wvalues
    return twin


def search(seed, mapping, tuned=False):
    random.seed(seed)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", with_scikit_learn)
    toolbox.register("map", mapping)
    toolbox.register("clone", clone)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mutate", tools.mutFlipBit, indpb=2 / X.shape[1] if tuned else 0.05)
    toolbox.register(
        "mate", (lambda a, b: tools.cxUniform(a, b, 0.5)) if tuned else tools.cxTwoPoint
    )
    people = [creator.Choice(random.random() < 0.5 for _ in X.T) for _ in range(100)]
    best = tools.HallOfFame(1)
    algorithms.eaSimple(people, toolbox, 0.5, 0.2, 150, halloffame=best, verbose=False)
    return with_scikit_learn(best[0])[0]


if "seeds" in inputs:
    seeds = inputs["seeds"].tolist()
    kinds = {"usual": False, "tuned": True}
    print(
        json.dumps(
            {k: [search(s, all_at_once, tuned) for s in seeds] for k, tuned in kinds.items()}
        )
    )
else:
    start = time.process_time()
    search(0, map)
    print(json.dumps(time.process_time() - start))
