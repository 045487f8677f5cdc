from zoo import deprecation

deprecation.install()
