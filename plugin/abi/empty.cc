// A library made of this has only a name and dependencies; see default_name.cc.
