import numpy as np
from made_up import blobs, fitted_on, rows_of

from openset.executors.executor import LocalExecutor
from openset.workflows.asking import QUESTIONS, choose_questions
from openset.workflows.predict import predict


def test_each_new_kind_gets_a_question_before_any_gets_two():
    rng = np.random.default_rng(0)
    rows, kinds = rows_of(rng, [20, 20, 40, 25, 15], width=8, apart=10)
    predictions = [*predict(fitted_on(blobs(rng, 2, 60)), rows, LocalExecutor())]
    assert kinds[choose_questions(predictions, 3)].tolist() == [2, 3, 4]
    assert len(choose_questions([], 3)) == 0
    assert len(choose_questions(predictions)) == QUESTIONS < 10
