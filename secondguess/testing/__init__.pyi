from .scripted import ScriptedModel as ScriptedModel
