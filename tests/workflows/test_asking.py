import numpy as np
from made_up import blobs, fitted_on, rows_of

from openset.executors.executor import LocalExecutor
from openset.workflows.asking import QUESTIONS, worth_asking
from openset.workflows.predict import predict


def test_each_new_kind_gets_a_question_before_any_gets_two():
    rng = np.random.default_rng(0)
    rows, kinds = rows_of(rng, [20, 20, 40, 25, 15], width=8, apart=10)
    predictions = [*predict(fitted_on(blobs(rng, 2, 60)), rows, LocalExecutor())]
    assert kinds[worth_asking(predictions, 3)].tolist() == [2, 3, 4]
    assert len(worth_asking([], 3)) == 0
    assert len(worth_asking(predictions)) == QUESTIONS < 10
