"""Saving and loading variables, in files that Fluid reads and writes too."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from lodtrain.files import write_bytes
from lodtrain.fluid.executor import Executor, global_scope
from lodtrain.fluid.framework import Parameter, Program, Variable, default_main_program
from lodtrain.fluid.refusal import refuse_others
from lodtrain.interop.fluid_format import pickled, read_pickle, read_records, record
from lodtrain.lod import Array

__all__ = [
    "get_program_parameter", "get_program_persistable_vars", "is_parameter", "is_persistable", "load",
    "load_params", "load_persistables", "load_program_state", "load_vars", "save", "save_params",
    "save_persistables", "save_vars", "set_program_state",
]  # fmt: skip
__getattr__ = refuse_others(__name__, __all__)

Predicate = Callable[[Variable], bool]
_PARAMETERS, _OPTIMIZER = ".pdparams", ".pdopt"


def is_parameter(var: Variable) -> bool:
    return isinstance(var, Parameter)


def is_persistable(var: Variable) -> bool:
    return var.persistable


def _is_optimizer_state(var: Variable) -> bool:
    return var.belong_to_optimizer


def get_program_parameter(program: Program) -> list[Variable]:
    return _chosen(program, None, is_parameter)


def get_program_persistable_vars(program: Program) -> list[Variable]:
    return _chosen(program, None, is_persistable)


def _chosen(
    program: Program | None, vars: Iterable[Variable] | None, test: Predicate | None
) -> list[Variable]:
    return list(filter(test, (program or default_main_program()).list_vars()) if vars is None else vars)


def _values(variables: Iterable[Variable]) -> dict[str, Array]:
    """In the order of a combined file."""
    weights, names = global_scope().weights, sorted(variable.name for variable in variables)
    if missing := [name for name in names if name not in weights]:
        raise RuntimeError(f"{missing[0]!r} has no value to save. Run the startup program first")
    return {name: weights[name] for name in names}


def _write(path: Path, data: bytes | Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)  # a name may hold a slash
    write_bytes(path, data)


def _set(variables: Iterable[Variable], arrays: Mapping[str, Array], source: object) -> None:
    """All of them, or none."""
    variables = list(variables)
    for variable in variables:
        if variable.name not in arrays:
            raise RuntimeError(f"{source} has no {variable.name!r}")
        array = arrays[variable.name]
        if is_parameter(variable) and (array.shape, array.dtype.name) != (variable.shape, variable.dtype):
            raise RuntimeError(f"{source} has {array.dtype} {array.shape} for {variable}")
    for variable in variables:
        global_scope().var(variable.name).set(arrays[variable.name])


def _read_each(folder: Path, names: Iterable[str]) -> dict[str, Array]:
    return {key: value for name in names for key, value in _read_combined(folder / name, [name]).items()}


def _read_combined(path: Path, names: Iterable[str]) -> dict[str, Array]:
    records, names = read_records(path.read_bytes(), path), sorted(names)
    if len(records) != len(names):
        raise RuntimeError(f"{path} holds {len(records)} tensors, and {len(names)} are to be loaded from it")
    return dict(zip(names, records, strict=True))


def save_vars(
    executor: Executor,
    dirname: str | Path,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: str | None = None,
) -> None:
    """A file for each variable or, with `filename`, one for all."""
    values = _values(_chosen(main_program, vars, predicate))
    if filename:
        _write(Path(dirname, filename), map(record, values.values()))
    else:
        for name, value in values.items():
            _write(Path(dirname, name), record(value))


def load_vars(
    executor: Executor | None,
    dirname: str | Path,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: str | None = None,
) -> None:
    variables, path = _chosen(main_program, vars, predicate), Path(dirname, filename or "")
    read = _read_combined if filename else _read_each
    _set(variables, read(path, [variable.name for variable in variables]), path)


def _for_all(function: Callable[..., None], predicate: Predicate) -> Callable[..., None]:
    def call(
        executor: Executor,
        dirname: str | Path,
        main_program: Program | None = None,
        filename: str | None = None,
    ) -> None:
        function(executor, dirname, main_program, None, predicate, filename)

    return call


save_params, save_persistables = _for_all(save_vars, is_parameter), _for_all(save_vars, is_persistable)
load_params, load_persistables = _for_all(load_vars, is_parameter), _for_all(load_vars, is_persistable)


def save(program: Program, model_path: str | Path) -> None:
    """Write model_path.pdparams and model_path.pdopt. The program itself, Fluid's .pdmodel, is not saved."""
    for suffix, predicate in ((_PARAMETERS, is_parameter), (_OPTIMIZER, _is_optimizer_state)):
        _write(Path(f"{model_path}{suffix}"), pickled(_values(_chosen(program, None, predicate))))


def _pickles(model_path: str | Path) -> list[Path]:
    stem = str(model_path).removesuffix(_PARAMETERS).removesuffix(_OPTIMIZER).removesuffix(".pdmodel")
    return [path for path in (Path(stem + _PARAMETERS), Path(stem + _OPTIMIZER)) if path.exists()]


def load_program_state(
    model_path: str | Path, var_list: Iterable[Variable] | None = None
) -> dict[str, Array]:
    """The arrays that `save` wrote; or those of a folder; or, given their variables, of a combined file."""
    path, names = Path(model_path), [variable.name for variable in var_list or ()]
    if pickles := _pickles(path):
        state = {key: value for own in pickles for key, value in read_pickle(own.read_bytes(), own).items()}
    elif path.is_dir():
        files = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        state = _read_each(path, names or [name for name in files if name != "__model__"])
    else:
        state = _read_combined(path, names)
    return {name: array.copy() for name, array in state.items()}


def set_program_state(program: Program, state_dict: Mapping[str, Array]) -> None:
    """Set those of the program's persistable variables that the state has."""
    variables = [
        variable for variable in get_program_persistable_vars(program) if variable.name in state_dict
    ]
    _set(variables, state_dict, "the state")
    if unused := sorted(state_dict.keys() - {variable.name for variable in variables}):
        warnings.warn(f"the program has no use for these of the state: {', '.join(unused)}", stacklevel=2)


def load(
    program: Program,
    model_path: str | Path,
    executor: Executor | None = None,
    var_list: Iterable[Variable] | None = None,
) -> None:
    """What `save` wrote must hold every parameter and all of the optimiser's state. A folder need not."""
    state = load_program_state(model_path, var_list)
    if _pickles(model_path):
        _set(
            _chosen(program, None, lambda var: is_parameter(var) or var.belong_to_optimizer),
            state,
            model_path,
        )
    else:
        set_program_state(program, state)
