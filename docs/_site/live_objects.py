"""mkdocstrings reads the source. Some functions get their arguments or their docstrings only when it runs."""

import inspect

import griffe

import classtally


class LiveObjects(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for name in classtally.__all__:
            live = getattr(classtally, name)
            read = pkg[name].final_target
            if inspect.isfunction(live) and hasattr(live, "__signature__"):
                read.parameters = parameters_of(live)
            for member, attribute in list(read.attributes.items()) if inspect.isclass(live) else []:
                if inspect.isfunction(method := getattr(live, member, None)):
                    function = griffe.Function(member, parameters=parameters_of(method), lineno=attribute.lineno)
                    function.docstring = griffe.Docstring(inspect.getdoc(method), parent=function, parser="numpy")
                    read.set_member(member, function)


def parameters_of(function):
    def default_of(parameter):
        return None if parameter.default is parameter.empty else repr(parameter.default)

    return griffe.Parameters(
        *(
            griffe.Parameter(name, kind=griffe.ParameterKind(each.kind.description), default=default_of(each))
            for name, each in inspect.signature(function).parameters.items()
        )
    )
