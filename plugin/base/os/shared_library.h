#pragma once

#include <dlfcn.h>

#include "plugin/base/util/status.h"

namespace braid {

// A library opened at run time, so that hosts without it can still load the plugin. It is never closed.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : name_(name), handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) status_ = {Blame::kSystem, dlerror()};
  }

  // Whether the library, and every function required so far, was found.
  const Status& status() const { return status_; }

  template <class Function>
  Function* optional(const char* symbol) const {
    return handle_ == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle_, symbol));
  }

  template <class Function>
  Function* required(const char* symbol) {
    Function* function = optional<Function>(symbol);
    if (function == nullptr && status_.ok())
      status_ = {Blame::kSystem, std::string(name_) + " has no " + symbol};
    return function;
  }

 private:
  const char* name_;
  void* handle_;
  Status status_;
};

}  // namespace braid

// Declares a member that points at the function `name` of the SharedLibrary member `file`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is the name being declared
#define BRAID_REQUIRED(member, name) decltype(&(::name)) member = file.required<decltype(::name)>(#name)
