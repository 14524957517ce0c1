"""Draw the figures of why-ensembles-work.md, and print the numbers that it quotes.

python docs/scripts/figures.py
"""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.datasets import make_friedman1, make_moons

import bagboost as bb
from bagboost.diagnostics import decompose, majority_vote_error

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
GREY = "#666666"
STYLE = {"axes.spines.top": False, "axes.spines.right": False, "axes.titlesize": 11, "legend.frameon": False}

# Independent noisy training sets, and noise-free test rows, so that the bias contains no noise.
TABLES = [make_friedman1(300, noise=3, random_state=seed) for seed in range(1, 21)]
X_NEW, TRUTH = make_friedman1(1000, noise=0, random_state=0)


def draw_voting(figure: Figure) -> None:
    ax = figure.subplots()
    sizes = range(1, 102, 2)
    for correlation, color in ((0.3, ORANGE), (0.1, GREEN), (0, BLUE)):
        errors = [100 * majority_vote_error(0.35, size, correlation=correlation) for size in sizes]
        ax.plot(sizes, errors, color=color)
        ax.text(101, errors[-1] + 1, f"correlation {correlation}", color=color, ha="right")
        print(f"correlation {correlation}: {errors[12]:.1f}% for 25 voters, {errors[-1]:.1f}% for 101")
    ax.set(xlabel="Voters, each wrong 35% of the time", ylabel="The majority is wrong, %", ylim=(0, 36))


def draw_bootstrap(figure: Figure) -> None:
    rng = np.random.default_rng(0)
    line = np.linspace(0, 6, 600)[:, None]
    x = rng.uniform(0, 6, (80, 1))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.3, len(x))
    bagged = bb.BaggingRegressor(n_estimators=100, random_state=0).fit(x, y)
    tree_predictions = bagged.member_predictions(line)[..., 0]
    mean = bagged.predict(line)
    truth = np.sin(line[:, 0])
    left, right = figure.subplots(1, 2, sharey=True)
    for predictions, color in zip(tree_predictions, (BLUE, ORANGE, GREEN), strict=False):
        left.plot(line, predictions, color=color, linewidth=1)
    right.plot(line, mean, color=BLUE)
    for ax, title in ((left, "Three trees, each from its own bootstrap"), (right, "The mean of 100")):
        ax.plot(line, truth, "--", color="black", linewidth=1, label="truth")
        ax.scatter(x, y, 8, GREY, label="training rows")
        ax.set(title=title, xlabel="x")
    left.set(ylabel="y")
    right.legend()
    for name, predictions in (("a tree", tree_predictions), ("their mean", mean)):
        print(f"squared error of {name}: {np.mean((predictions - truth) ** 2):.3f}")


def draw_adaboost(figure: Figure) -> None:
    X, y = make_moons(120, noise=0.15, random_state=0)
    model = bb.AdaBoostClassifier(n_estimators=50, random_state=0).fit(X, y)
    grid_x, grid_y = np.meshgrid(np.linspace(-1.5, 2.5, 300), np.linspace(-1, 1.5, 300))
    grid = np.column_stack([grid_x.ravel(), grid_y.ravel()])
    stumps = model.member_predictions(grid).argmax(axis=2)
    votes = list(model.staged_predict(grid))
    wrong = [np.sum(labels != y) for labels in model.staged_predict(X)]

    def draw_panel(ax, labels: np.ndarray, sizes: np.ndarray | float, title: str) -> None:
        ax.contourf(
            grid_x, grid_y, labels.reshape(grid_y.shape), [-0.5, 0.5, 1.5], colors=[BLUE, ORANGE], alpha=0.15
        )
        ax.scatter(*X.T, sizes, y, cmap=ListedColormap([BLUE, ORANGE]), linewidths=0, alpha=0.85)
        ax.set_title(title)
        ax.set_axis_off()

    top, bottom = figure.subplots(2, 3)
    for iteration, ax in enumerate(top):
        error = model.estimator_errors_[iteration]
        alpha = model.alphas_[iteration]
        title = f"Round {iteration + 1}: error {error:.2f}, alpha {alpha:.2f}"
        draw_panel(ax, stumps[iteration], 16 * len(y) * model.row_weights(X, y, after=iteration), title)
    for n, ax in zip((3, 10, 50), bottom, strict=True):
        draw_panel(ax, votes[n - 1], 16, f"Vote of {n}: {wrong[n - 1]} of {len(y)} wrong")


def compute_bias_and_variance(predictions: np.ndarray) -> tuple[float, float]:
    """Decompose the error of `predictions[training set, test row]`."""
    decomposition = decompose(predictions[:, None], TRUTH)
    return decomposition.bias, decomposition.variance


def fit_on_all_tables(model) -> list:
    return [
        clone(model).set_params(random_state=seed, n_jobs=1).fit(*table) for seed, table in enumerate(TABLES)
    ]


def draw_bias_variance(figure: Figure) -> None:
    models = {
        "One tree of depth 2": bb.DecisionTreeRegressor(max_depth=2),
        "50 of them, bagged": bb.BaggingRegressor(n_estimators=50, max_depth=2),
        "50 of them, boosted": bb.GradientBoostingRegressor(n_estimators=50, max_depth=2),
        "One full tree": bb.DecisionTreeRegressor(),
        "50 full trees, bagged": bb.BaggingRegressor(n_estimators=50),
        "BagBoost": bb.BagBoostRegressor(),
    }
    predictions = [
        [fitted.predict(X_NEW) for fitted in fit_on_all_tables(model)] for model in models.values()
    ]
    bias, variance = np.transpose([compute_bias_and_variance(values) for values in np.array(predictions)])
    ax = figure.subplots()
    offsets = [0, 1, 2, 3.5, 4.5, 6]
    for bars in (
        ax.barh(offsets, bias, color=BLUE, label="bias", tick_label=list(models)),
        ax.barh(offsets, variance, left=bias, color=ORANGE, label="variance"),
    ):
        ax.bar_label(bars, fmt="%.1f", label_type="center", color="white")
    ax.invert_yaxis()
    ax.set(xlabel="Squared error on new rows, without their noise")
    ax.legend(loc="lower right")


def draw_bagged_boosting(figure: Figure) -> None:
    single_booster = bb.GradientBoostingRegressor(n_estimators=300, max_depth=3, learning_rate=0.1)
    bagged = bb.BaggingRegressor(single_booster, 10, bootstrap=False, subsample=0.5)

    def average_staged_predictions(boosters: list) -> np.ndarray:
        return np.mean([list(booster.staged_predict(X_NEW)) for booster in boosters], axis=0)

    curves = {
        "one chain": (
            [average_staged_predictions([fitted]) for fitted in fit_on_all_tables(single_booster)],
            ORANGE,
        ),
        "mean of 10 chains": (
            [average_staged_predictions(fitted.estimators_) for fitted in fit_on_all_tables(bagged)],
            BLUE,
        ),
    }
    axes = figure.subplots(1, 3, sharey=True)
    for name, (predictions, color) in curves.items():
        bias, variance = np.transpose(
            [compute_bias_and_variance(values) for values in np.swapaxes(predictions, 0, 1)]
        )
        total = bias + variance
        for ax, title, values in zip(
            axes, ("Bias", "Variance", "Their sum"), (bias, variance, total), strict=True
        ):
            ax.plot(np.arange(1, len(values) + 1), values, color=color, label=name)
            ax.set(title=title, xlabel="Rounds of boosting", ylim=(0, 8))
        print(f"{name}: least {total.min():.1f} in round {total.argmin() + 1}, last {total[-1]:.1f}")
    axes[0].set(ylabel="Squared error")
    axes[0].legend()


def draw_all(directory: Path) -> None:
    figures = {
        "voting": (draw_voting, 3),
        "bootstrap": (draw_bootstrap, 3),
        "adaboost": (draw_adaboost, 4.2),
        "bias-variance": (draw_bias_variance, 3.2),
        "both": (draw_bagged_boosting, 3),
    }
    for name, (draw, height) in figures.items():
        with rc_context(STYLE):
            figure = Figure((8, height), dpi=130, layout="constrained")
            draw(figure)
            figure.savefig(directory / f"{name}.png", metadata={"Software": None})


if __name__ == "__main__":
    draw_all(Path(__file__).parents[1] / "figures")
