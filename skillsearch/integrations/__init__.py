"""Skills for agent frameworks. Each framework's module has an `install`, which takes these arguments after `agent`.

Args:
    skill_dirs: Folders of skills, or any of `service`, `view` and `router`. The default is the project's skills.
    enable_skill_loader: Give the model `load_skill`, and with it `skill_search`.
    inject_skill_body: Send the bodies of the skills that fit, with their menu.
    enable_use_skill: Give the model `use_skill`, which runs Python and forked skills. A `runner` implies it.
    service: Borrow this service, in place of `skill_dirs`.
    view: Show only this view. Or a function, sync or async, from the framework's context of a run to its view.
    router: Borrow this router, in place of `skill_dirs` and a router's options.
    **options: Any option of `SkillRouter`.

Raises:
    InputError: An option cannot be used, a folder does not exist, or the agent already has skill tools.
"""
