import optuna


def search(values, chance, throws, tasks, at_once, seed):
    """The params that the default sampler gives each task."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    default = type(optuna.create_study().sampler)
    study, used = optuna.create_study(direction="maximize", sampler=default(seed=seed)), []
    for _ in range(tasks // at_once):
        running = [study.ask() for _ in range(at_once)]
        for trial in running:
            used.append({name: trial.suggest_categorical(name, values[name]) for name in values})
        for trial in running:
            study.tell(trial, float(next(throws) < chance(trial.params)))
    return used
