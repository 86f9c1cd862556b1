"""Keras 3: macro F1 in the logs, also after the model was saved and loaded.

Choose a backend that you have installed: KERAS_BACKEND=jax python keras_metric.py
"""

import tempfile

import keras
import numpy as np

from classtally.integrations.keras import Metric

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
y = rng.integers(4, size=600)
x = 2 * np.eye(4)[y] + rng.normal(size=(600, 4))

model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, activation="softmax")])
model.compile(
    keras.optimizers.SGD(0.2), "sparse_categorical_crossentropy", metrics=[Metric("macro_f1", outputs="probabilities")]
)
model.fit(x[:400], y[:400], epochs=3, validation_data=(x[400:], y[400:]), verbose=2)

with tempfile.TemporaryDirectory() as folder:
    model.save(f"{folder}/model.keras")
    loaded = keras.saving.load_model(f"{folder}/model.keras")

logs = loaded.evaluate(x[400:], y[400:], return_dict=True, verbose=0)
print(f"macro F1 after loading: {logs['macro_f1']:.3f}")
