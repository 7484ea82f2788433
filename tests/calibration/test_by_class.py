import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from owcl_calibration.evaluation import by_class
from owcl_calibration.evaluation.metrics import Outcome
from owcl_calibration.evaluation.trial import Answers
from owcl_stream.tools import class_tables


def test_the_figures_of_each_class_agree_with_scikit_learn():
    random, names = np.random.default_rng(0), ["pen", "other", "Mug", "more", "absent"]
    taught = ["absent", "mug", "pen"]  # the data has no image of the first
    truth, accepted = random.integers(0, 4, 200), random.random(200) < 0.7
    nearest = random.choice([0, 2, 4], 200)
    answers = Answers(np.zeros(200), nearest, accepted, 0.0, names)
    found = by_class.figures(Outcome(answers, truth, truth, truth % 2 == 0, truth), taught)

    words = np.array(["pen", "none", "mug", "none", "absent"])
    true, said = words[truth], np.where(accepted, words[nearest], "none")
    assert found["confusion"] == confusion_matrix(true, said, labels=[*taught, "none"]).tolist()
    precision, recall, _, _ = precision_recall_fscore_support(true, said, labels=taught[1:])
    assert [own["precision"] for own in found["classes"]] == [0, *precision]
    assert [own["recall"] for own in found["classes"]] == [None, *recall]
    (_, rows), (_, matrix) = class_tables.tables(found)
    assert rows[0]["recall"] == "n/a"
    assert matrix[-1]["(unknown)"] == str(found["confusion"][-1][-1])
