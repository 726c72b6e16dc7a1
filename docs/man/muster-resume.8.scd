muster-resume(8)

# NAME

muster-resume, muster-suspend, muster-resume-fail - Slurm's power programs

# SYNOPSIS

*muster-resume* [*--dry-run*] [*--config* _FILE_] _NODES_ [_ARGUMENT_...]

*muster-suspend* [*--dry-run*] [*--config* _FILE_] _NODES_ [_ARGUMENT_...]

*muster-resume-fail* [*--dry-run*] [*--config* _FILE_] _NODES_ [_ARGUMENT_...]

# DESCRIPTION

These are *muster resume*, *muster suspend* and *muster resume-fail* under names of their own, since
Slurm passes no options. _NODES_ is a hostlist such as n[1-4].

With *provider = exec* in *[power]*, each runs the site's own program and tells the hub. With a cloud
provider, each hands the request to the hub and returns at once.

# OPTIONS

*--dry-run*
	Print the command or the API requests, and change nothing.

*--config* _FILE_
	Read _FILE_ in place of _/etc/muster/muster.conf_.

# EXIT STATUS

With *exec*, that of the site's program. Otherwise 0 on success, 1 on failure, and 2 if the usage or
the configuration is wrong.

# EXAMPLE

In slurm.conf:

```
ResumeProgram=/usr/bin/muster-resume
SuspendProgram=/usr/bin/muster-suspend
ResumeFailProgram=/usr/bin/muster-resume-fail
```

# SEE ALSO

*muster*(1), *muster.conf*(5), *muster-hub*(8), *slurm.conf*(5)
