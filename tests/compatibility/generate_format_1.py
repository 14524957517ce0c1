"""Write the format 1 fixtures. Run it only with the released code, commit 6ed64d9:

    git worktree add ../released 6ed64d9
    PYTHONPATH=../released/src:tests python -m compatibility.generate_format_1

Existing models and inputs are kept, and their results are recorded again. So this script can add a fixture,
or a function of `results.py`. The imports of internal modules are those of that commit; do not update them.
"""

import json
import warnings
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import polars as pl
import xgboost
from compatibility.datasets import INPUT_DIRECTORY, MODEL_DIRECTORY, RESULT_DIRECTORY, Dataset, load_dataset
from compatibility.results import RESULT_FUNCTIONS, run_command, to_json_value
from sklearn import ensemble
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bagboost as bb
from bagboost import federated, online
from bagboost.ensembles.smooth import linear, neighbours, network

TEST_ROW_COUNT = 8
TREE = {"max_depth": 2, "random_state": 0}
ENSEMBLE = {"n_estimators": 3, **TREE}
BOOSTER = {"learning_rate": 0.5, **ENSEMBLE}
COMBINER = {"cv": 2, "random_state": 0}
STREAM = {"n_estimators": 2, "random_state": 0}


class Fixture(NamedTuple):
    model: Any  # an unfitted estimator, or a function from a Dataset to a fitted model
    target: str
    table_name: str = "basic"
    container: str = "polars"
    postprocess: Callable[[Any, Dataset], Any] = lambda model, dataset: model


def generate_table(table_name: str, training_row_count: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    row_count = training_row_count + TEST_ROW_COUNT
    amount, size, rate = random.normal(size=(3, row_count)).round(2)
    color = random.choice(["red", "green", "bleu foncé"], row_count)
    signal = amount + 0.7 * size + (color == "red") + random.normal(0, 0.3, row_count)
    if table_name == "stream":
        signal[training_row_count * 2 // 3 :] *= -1  # drift starts background learners
    columns = {"amount": amount.tolist(), "size": size, "rate": rate, "color": color.tolist()}
    for index in range(1, row_count, 9):
        columns["amount"][index] = None
        columns["color"][index - 1] = None
    columns["color"][-1] = "unseen"
    start = datetime(2024, 1, 1, tzinfo=UTC)
    timestamps = [start + timedelta(minutes=int(value)) for value in random.integers(0, 600_000, row_count)]
    if table_name != "basic":
        columns["sent"] = pl.Series(timestamps).dt.convert_time_zone("Europe/Paris")
    if table_name == "all_types":
        integers = random.integers(0, 40, (8, row_count))
        signal += integers[0] % 2 + integers[1:].sum(axis=0) / 40 - 4
        columns |= {
            "shop": [f"shop {value}" for value in integers[0]],
            "day": [date(2024, 1, 1) + timedelta(days=9 * int(value)) for value in integers[1]],
            "wait": [timedelta(minutes=int(value)) for value in integers[2]],
            "opens": [time(int(value) // 2, 30) for value in integers[3]],
            "serial": 2**60 + integers[4],
            "grade": pl.Series(np.array(["low", "mid", "high"])[integers[5] // 14]).cast(
                pl.Enum(["low", "mid", "high"])
            ),
            "is_member": integers[6] > 20,
            "region_code": integers[7] // 10,
            "text_amount": [f"{value:.3f}" for value in random.normal(size=row_count)],
            "text_date": [value.date().isoformat() for value in reversed(timestamps)],
            "size_copy": size,
            "constant": [1] * row_count,
            "empty": pl.Series([None] * row_count, dtype=pl.Float64),
            "identifier": [f"row-{index}" for index in range(row_count)],
        }
    class_indices = np.digitize(signal, [-0.3, 0.9])
    targets = {
        "binary": np.where(signal > 0.8, "yes", "no"),
        "multiclass": np.array(["low", "mid", "high"])[class_indices],
        "boolean": signal > 0.3,
        "integer": class_indices * 10,
        "continuous": signal.round(2),
        "count": random.poisson(np.exp(signal / 2)),
        "is_test": np.arange(row_count) >= training_row_count,
    }
    return pl.DataFrame(columns | targets)


def list_boosting_fixtures() -> dict[str, Fixture]:
    def compute_gradients(y, raw):
        return raw - y, np.ones_like(raw)

    def calibrate(model, dataset):
        return model.calibrate(dataset.X_train[::-2], dataset.y_train[::-2])

    def decide_by_cost(model, dataset):
        return model.decide("yes", cost={"fn": 5, "fp": 1})

    classifier = bb.GradientBoostingClassifier
    regressor = bb.GradientBoostingRegressor
    bagged = {"n_bags": 2, **BOOSTER}
    oblique = {**BOOSTER, "projections": True, "max_depth": 4, "min_samples_leaf": 3}
    return {
        "bagboost_cost_threshold": Fixture(
            bb.BagBoostClassifier(**bagged), "binary", postprocess=decide_by_cost
        ),
        "bagboost_target_encoding": Fixture(
            bb.BagBoostClassifier(n_bags=2, **oblique), "integer", "all_types"
        ),
        "bagboost_regressor_oblique": Fixture(
            bb.BagBoostRegressor(n_bags=2, **oblique), "continuous", "all_types"
        ),
        "bagboost_sparse": Fixture(bb.BagBoostRegressor(**bagged), "continuous", container="sparse"),
        "bagboost_poisson": Fixture(bb.BagBoostRegressor(**bagged, loss="poisson"), "count"),
        "bagboost_no_signal": Fixture(bb.BagBoostRegressor(**bagged, min_samples_leaf=100), "continuous"),
        "bagboost_groups_and_weights": Fixture(
            lambda dataset: bb.BagBoostClassifier(**bagged, class_weight={"yes": 2, "no": 1}).fit(
                dataset.X_train, dataset.y_train, 1 + np.arange(72) % 3, groups=np.arange(72) // 4
            ),
            "binary",
        ),
        "bagboost_time": Fixture(
            lambda dataset: bb.BagBoostRegressor(**bagged).fit(
                dataset.X_train, dataset.y_train, time=np.arange(72)
            ),
            "continuous",
        ),
        "boosting_classifier_warm_start": Fixture(classifier(**BOOSTER, warm_start=True), "multiclass"),
        "boosting_regressor_warm_start": Fixture(
            regressor(**BOOSTER, warm_start=True, monotonic_cst={"size": 1}), "continuous"
        ),
        "boosting_manual_threshold": Fixture(
            classifier(**BOOSTER),
            "boolean",
            container="pandas_nonstring_names",
            postprocess=lambda model, dataset: model.decide(threshold=0.3),
        ),
        "boosting_early_stopping": Fixture(
            classifier(
                **BOOSTER, early_stopping=True, validation_fraction=0.3, multi_strategy="multi_output_tree"
            ),
            "multiclass",
        ),
        "boosting_quantiles": Fixture(
            regressor(**BOOSTER, loss="quantile", quantile=[0.3, 0.7]), "continuous"
        ),
        "boosting_multioutput": Fixture(regressor(**BOOSTER, loss="huber"), "multioutput", container="numpy"),
        "boosting_custom_loss": Fixture(
            regressor(**BOOSTER | {"random_state": np.random.RandomState(0)}, loss=compute_gradients),
            "continuous",
        ),
        "boosting_calibrated": Fixture(regressor(**BOOSTER), "continuous", postprocess=calibrate),
    }


def list_forest_fixtures() -> dict[str, Fixture]:
    out_of_bag = {**ENSEMBLE, "n_estimators": 5, "oob_score": True}
    return {
        "tree_classifier": Fixture(bb.DecisionTreeClassifier(**TREE), "multiclass", container="pandas"),
        "tree_regressor": Fixture(bb.DecisionTreeRegressor(**TREE), "multioutput"),
        "forest_classifier_warm_start": Fixture(
            bb.RandomForestClassifier(**out_of_bag, warm_start=True), "binary"
        ),
        "forest_regressor_warm_start": Fixture(
            bb.RandomForestRegressor(**out_of_bag, warm_start=True), "continuous"
        ),
        "forest_multilabel": Fixture(bb.RandomForestClassifier(**out_of_bag), "multilabel"),
        "extra_trees_sparse": Fixture(bb.ExtraTreesClassifier(**ENSEMBLE), "integer", container="sparse"),
        "extra_trees_all_types": Fixture(
            bb.ExtraTreesRegressor(
                3, max_depth=6, max_features=1, categorical_features=["region_code"], random_state=0
            ),
            "continuous",
            "all_types",
        ),
    }


def list_classic_fixtures() -> dict[str, Fixture]:
    return {
        "bagging_classifier": Fixture(
            bb.BaggingClassifier(**ENSEMBLE, max_features=0.75, oob_score=True), "multiclass"
        ),
        "bagging_regressor": Fixture(bb.BaggingRegressor(**ENSEMBLE, rule="median"), "continuous"),
        "bagging_of_boosters": Fixture(
            bb.BaggingClassifier(
                bb.AdaBoostClassifier(**ENSEMBLE), 2, max_features=0.75, rule="hard", random_state=0
            ),
            "binary",
            container="pandas",
        ),
        "adaboost_binary": Fixture(bb.AdaBoostClassifier(**ENSEMBLE), "binary"),
        "adaboost_multiclass": Fixture(bb.AdaBoostClassifier(**ENSEMBLE, margin_scale=0.7), "multiclass"),
        "adaboost_regressor": Fixture(bb.AdaBoostRegressor(**ENSEMBLE), "continuous"),
        "multiboost": Fixture(bb.MultiBoostClassifier(n_estimators=4, **TREE), "binary"),
        "brownboost_binary": Fixture(bb.BrownBoostClassifier(**ENSEMBLE), "binary"),
        "brownboost_multiclass": Fixture(bb.BrownBoostClassifier(**ENSEMBLE), "multiclass"),
        "cbb_classifier": Fixture(bb.CBBClassifier(**ENSEMBLE, oob_score=True), "binary"),
        "cbb_hard_vote": Fixture(
            bb.CBBClassifier(**ENSEMBLE, rule="hard", weigh_chains=True, within_chain="alpha"), "multiclass"
        ),
        "cbb_regressor": Fixture(bb.CBBRegressor(**ENSEMBLE), "continuous"),
        "stagewise_classifier": Fixture(
            bb.StagewiseBoostingClassifier(**BOOSTER, early_stopping=True, validation_fraction=0.3),
            "multiclass",
        ),
        "stagewise_regressor": Fixture(
            bb.StagewiseBoostingRegressor(**BOOSTER, loss="huber", line_search="leaf"), "continuous"
        ),
        "rotation_forest_classifier": Fixture(bb.RotationForestClassifier(**ENSEMBLE), "multiclass"),
        "rotation_forest_regressor": Fixture(bb.RotationForestRegressor(**ENSEMBLE), "continuous"),
        "decorate": Fixture(bb.DecorateClassifier(**ENSEMBLE), "binary"),
    }


def list_base_estimators(task: str) -> list[tuple[str, Any]]:
    return [
        ("tree", getattr(bb, f"DecisionTree{task}")(**TREE)),
        ("linear", getattr(linear, f"Linear{task}")(n_ramps=2)),
    ]


def list_combiner_fixtures(task: str, target: str) -> dict[str, Fixture]:
    def create_fixture(prefix: str, estimators: Any, **parameters: Any) -> Fixture:
        return Fixture(getattr(bb, prefix + task)(estimators, **COMBINER | parameters), target)

    estimators = list_base_estimators(task)
    dense_estimators = [
        ("neighbours", getattr(neighbours, f"Neighbours{task}")(n_neighbours=5, random_state=0)),
        ("network", getattr(network, f"Network{task}")(width=8, n_ramps=2, n_steps=200, n_bags=2)),
    ]
    failing_estimator = ("failing", getattr(bb, f"DecisionTree{task}")(categorical_features=["absent"]))
    fixtures = {
        "voting": create_fixture("Voting", dense_estimators, weights={"neighbours": 1, "network": 2}),
        "stacking": create_fixture("Stacking", estimators),
        "stacking_passthrough": create_fixture("Stacking", estimators, passthrough=True),
        "selection": create_fixture("EnsembleSelection", estimators),
        "bayesian": create_fixture("BayesianAveraging", estimators, weighting="combination", n_draws=50),
        "bucket": create_fixture("BucketOfModels", estimators),
        "mixture_gate": create_fixture("MixtureOfExperts", estimators),
        "mixture_em": create_fixture("MixtureOfExperts", None, n_experts=2, n_init=1, max_iter=3, cv=None),
        "auto": create_fixture("AutoEnsemble", [*estimators, failing_estimator]),
    }
    return {f"{name}_{task.lower()}": fixture for name, fixture in fixtures.items()}


def list_external_fixtures() -> dict[str, Fixture]:
    """Only scikit-learn classes whose fitted state is a few public arrays, so that later versions load it."""

    def vote_with_frozen_estimator(dataset):
        frozen = FrozenEstimator(bb.DecisionTreeRegressor(**TREE).fit(dataset.X_train, dataset.y_train))
        estimators = [("frozen", frozen), ("tree", bb.DecisionTreeRegressor(max_depth=1))]
        return bb.VotingRegressor(estimators, voting="max", cv=None).fit(dataset.X_train, dataset.y_train)

    # skops stores the pipeline with a placeholder for the tree.
    pipeline = make_pipeline(StandardScaler(), bb.DecisionTreeClassifier(**TREE))
    return {
        "external_stacking": Fixture(
            bb.StackingClassifier(
                [("pipeline", pipeline), ("bayes", GaussianNB())],
                final_estimator=LogisticRegression(),
                cv=KFold(2),
            ),
            "binary",
            container="numeric_pandas",
        ),
        "external_bagging": Fixture(
            bb.BaggingRegressor(LinearRegression(), 2, max_features=2, random_state=0),
            "continuous",
            container="numpy",
        ),
        "external_bic": Fixture(
            bb.BayesianAveragingRegressor(
                [("linear", LinearRegression()), ("tree", bb.DecisionTreeRegressor(**TREE))],
                weighting="bic",
                n_parameters={"linear": 4, "tree": 4},
                **COMBINER,
            ),
            "continuous",
            container="numpy",
        ),
        "external_reducer": Fixture(
            bb.CBBRegressor(**ENSEMBLE, reducer=PCA(2)), "continuous", container="numpy"
        ),
        "external_rotation_forest": Fixture(
            bb.RotationForestRegressor(LinearRegression(), 2, random_state=0), "continuous"
        ),
        "external_frozen": Fixture(vote_with_frozen_estimator, "continuous"),
        "external_online": Fixture(
            online.OnlineBaggingClassifier(GaussianNB(), **STREAM, replace_on_drift=False),
            "boolean",
            "stream",
            "numpy",
        ),
    }


def list_derived_fixtures() -> dict[str, Fixture]:
    def import_model(model, dataset):
        return bb.from_model(model)

    def prune(model, dataset):
        return bb.prune(model, dataset.X_train[::2], dataset.y_train[::2], n_members=2, tolerance=0.0)

    def distill(model, dataset):
        return bb.distill(model, dataset.X_train, n_synthetic=50, **BOOSTER)

    def create_fusion(estimator, method, **keywords):
        def fuse(dataset):
            partitions = [(dataset.X_train[start::3], dataset.y_train[start::3]) for start in range(3)]
            models = [federated.shareable(clone(estimator).fit(X, y)) for X, y in partitions]
            return federated.fuse(models, method, **keywords)

        return fuse

    forest = bb.RandomForestRegressor(n_estimators=6, **TREE)
    stages = list_base_estimators("Classifier")
    return {
        "cascade": Fixture(bb.CascadeClassifier(stages, tolerance=0.1, **COMBINER), "binary"),
        "cascade_deferred": Fixture(
            bb.CascadeClassifier(stages, thresholds=[0.8], train_on="deferred", **COMBINER), "multiclass"
        ),
        "combiner_categorical_dtype": Fixture(
            bb.VotingClassifier(stages, voting="product", **COMBINER),
            "integer",
            container="pandas_categorical",
        ),
        "imported_lightgbm_categorical": Fixture(
            lightgbm.LGBMRegressor(
                n_estimators=3, num_leaves=6, min_child_samples=3, min_data_per_group=3, verbose=-1
            ),
            "continuous",
            "basic",
            "pandas_categorical",
            import_model,
        ),
        "imported_sklearn": Fixture(
            ensemble.RandomForestClassifier(**ENSEMBLE), "multiclass", "basic", "numpy", import_model
        ),
        "imported_xgboost": Fixture(
            xgboost.XGBRegressor(**BOOSTER), "continuous", "basic", "numeric_pandas", import_model
        ),
        "imported_lightgbm": Fixture(
            lightgbm.LGBMClassifier(**BOOSTER, min_child_samples=5, verbose=-1),
            "binary",
            "basic",
            "numeric_pandas",
            import_model,
        ),
        "fused_classifier": Fixture(
            create_fusion(bb.DecisionTreeClassifier(**TREE), "mean", weights=[1, 2, 3]), "multiclass"
        ),
        "fused_regressor": Fixture(
            create_fusion(bb.GradientBoostingRegressor(**BOOSTER), "median"), "continuous"
        ),
        "pruned_forest": Fixture(forest, "continuous", postprocess=prune),
        "pruned_adaboost": Fixture(bb.AdaBoostClassifier(**ENSEMBLE), "binary", postprocess=prune),
        "pruned_bagboost": Fixture(bb.BagBoostClassifier(n_bags=3, **BOOSTER), "binary", postprocess=prune),
        "distilled_regressor": Fixture(forest, "continuous", postprocess=distill),
        "distilled_classifier": Fixture(
            bb.RandomForestClassifier(**ENSEMBLE), "multiclass", postprocess=distill
        ),
    }


def list_online_fixtures() -> dict[str, Fixture]:
    tree = online.HoeffdingTreeClassifier(max_leaf_nodes=3, grace_period=30, delta=0.1, tie_threshold=0.5)

    def learn_weighted_stream(dataset):
        model = online.OnlineBaggingClassifier(tree, **STREAM, categorical_features=["color"])
        for _ in range(3):
            model.partial_fit(dataset.X_train, dataset.y_train, sample_weight=0.3 + np.arange(450) % 2)
        return model

    return {
        "online_weighted": Fixture(learn_weighted_stream, "boolean", "stream"),
        "online_tree": Fixture(tree, "multiclass", "stream"),
        "online_bagging": Fixture(online.OnlineBaggingClassifier(tree, **STREAM), "boolean", "stream"),
        "online_smote": Fixture(
            online.OnlineBaggingClassifier(tree, **STREAM, imbalance="smote", replace_on_drift=False),
            "binary",
        ),
        "online_boosting": Fixture(
            online.OnlineBoostingClassifier(tree, **STREAM, imbalance="adac2"), "binary", "stream", "numpy"
        ),
        "online_feature_selection": Fixture(
            online.OnlineFeatureSelectionClassifier(**STREAM, max_features=3, method="boosting"), "binary"
        ),
    }


def record_fixture(name: str, fixture: Fixture) -> None:
    dataset_arguments = [fixture.table_name, fixture.container, fixture.target]
    dataset = load_dataset(*dataset_arguments)
    path = MODEL_DIRECTORY / f"{name}.bagboost"
    if not path.exists():
        if hasattr(fixture.model, "fit"):
            model = clone(fixture.model).fit(dataset.X_train, dataset.y_train)
        else:
            model = fixture.model(dataset)
        bb.save(fixture.postprocess(model, dataset), path)
    model = bb.load(path)
    results = {}
    for result_name, compute_result in RESULT_FUNCTIONS.items():
        try:
            results[result_name] = to_json_value(compute_result(model, dataset))
        except (AssertionError, AttributeError, IndexError, TypeError, ValueError):
            continue  # this model does not support the attribute or method
    if name.startswith("external_"):
        results.pop("prune", None)  # it clones estimators, which fails once scikit-learn adds a parameter
    assert {"estimator", "predict"} <= results.keys(), name
    write_results(name, {"dataset": dataset_arguments} | results)


def write_results(name: str, results: dict[str, Any]) -> None:
    lines = [
        f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in results.items()
    ]
    (RESULT_DIRECTORY / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_command_fixture() -> None:
    """Fit on a file with decimal commas and day-first dates. Read alone, the test file is ambiguous."""
    training_path = INPUT_DIRECTORY / "command_training.csv"
    test_path = INPUT_DIRECTORY / "command_test.csv"
    model_path = MODEL_DIRECTORY / "command.bagboost"
    if not model_path.exists():
        random = np.random.default_rng(0)
        lines = ["loan;amount;opened;branch;sex;exposure;repaid"]
        for index in range(128):
            amount = random.uniform(1, 9)
            opened = date(2023, random.integers(1, 13), random.integers(1, 29 if index < 120 else 13))
            repaid = "yes" if amount + opened.month / 1.5 + random.normal() > 9 else "no"
            amount_text = f"{amount:.{2 if index < 120 else 3}f}".replace(".", ",")
            lines.append(
                f"{index:04};{amount_text};{opened:%d/%m/%Y};b{index // 6};{'fm'[index % 2]};"
                f"{1 + index % 3};{repaid}"
            )
        training_path.write_text("\n".join(lines[:121]) + "\n")
        test_path.write_text("\n".join(lines[:1] + lines[121:]) + "\n")
        flags = """
            --target repaid --id loan --weight exposure --groups branch --protected sex --positive yes
            --cost fn=2,fp=1 --set n_bags=2 --set n_estimators=6 --set max_depth=3 --set learning_rate=0.5
        """
        run_command("fit", training_path, "-o", model_path, *flags.split())
    predictions = run_command("predict", model_path, test_path, "--coverage", "0.8")
    (RESULT_DIRECTORY / "command_predictions.csv").write_text(predictions)
    evaluation = json.loads(run_command("evaluate", model_path, test_path, "--json"))
    write_results("command_evaluation", {key: evaluation[key] for key in ("n_rows", "target", "scores")})


def main() -> None:
    warnings.simplefilter("ignore")
    for table_name, row_count in {"basic": 72, "all_types": 160, "stream": 450}.items():
        path = INPUT_DIRECTORY / f"{table_name}.parquet"
        if not path.exists():
            generate_table(table_name, row_count).write_parquet(path)
    fixtures = {
        **list_boosting_fixtures(),
        **list_forest_fixtures(),
        **list_classic_fixtures(),
        **list_combiner_fixtures("Classifier", "multiclass"),
        **list_combiner_fixtures("Regressor", "continuous"),
        **list_external_fixtures(),
        **list_derived_fixtures(),
        **list_online_fixtures(),
    }
    for name, fixture in fixtures.items():
        record_fixture(name, fixture)
    record_command_fixture()


if __name__ == "__main__":
    main()
