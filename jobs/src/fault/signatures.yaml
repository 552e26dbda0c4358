# Regular expressions by label. Each is searched for anywhere in one line: prefixes differ between
# drivers and log tools, and a process's message can follow a progress bar.
# An error's name starts at \b, so that a test called Unit_hipErrorNoDevice does not match.

device_lost:
  # amdgpu. A failed ring reset is not this, since a full reset follows it.
  - 'GPU reset\(\d+\) failed'
  - 'GPU reset end with ret = -\d'
  - 'GPU Recovery Failed'
  - '(?i)(ASIC|GPU mode\d|BACO) reset failed'
  - 'amdgpu_device_ip_resume failed'
  - 'resume of IP block <\w+> failed'
  - 'device lost from bus|device unplugged skipping recovery'
  - 'device wedged, needs recovery'
  - 'SMU: (response:0xFFFFFFFF|bus error)'
  # PCI
  - 'pci_channel_io_perm_failure'
  - 'not ready \d+ms after [\w ]+; giving up'
  - '(Unable to|can.t) change power state from D\w+ to D0.*inaccessible'
  # NVIDIA
  - 'fallen off the bus'
  - 'Xid \([^)]*\): (79,|154,.*Reboot Required\)\s*$)'
  - 'GPU is lost\.'
  # Windows
  - '\bVIDEO_TDR_(FAILURE|ERROR)\b|(?i)bug ?check( was| code)?:? (0x0*)?116\b'
  - '\bDXGI_ERROR_(DEVICE_REMOVED|DRIVER_INTERNAL_ERROR)\b|(?i)\b(0x)?887A00(05|20)\b'
  - 'The GPU device instance has been suspended'

gpu_hang:
  # Scheduler firmware, from gfx11 on
  - 'MES(\(\d+(, ?\d+)?\))? failed to respon(se|d to) msg='
  - 'MES(\(\d+(, ?\d+)?\))? ring buffer is full'
  - 'MES might be in unrecoverable state'
  - 'failed to remove hardware queue from MES'
  # The same before gfx11
  - 'qcm fence wait loop timeout expired'
  - '(?i)queue preemption (failed|time out)'
  - 'cp might be in an unrecoverable state'
  # Kernel rings and power firmware
  - 'ring \S+ timeout, (signaled seq=|last signaled seq=|but soft recovered)'
  - 'SMU: (I.m not done with|No response)'
  - 'ring \S+ (ib )?test failed \(-110\)|IB test failed on \S+ \(-110\)'
  - 'Timeout waiting for VM flush (ACK|hub)|timeout waiting for kiq fence'
  - 'cp queue pipe \d+ queue \d+ preemption failed'
  # Runtimes
  - 'HW Exception by GPU.*GPU Hang'
  - '\b((hip|cuda)ErrorLaunchTime[Oo]ut|CUDA_ERROR_LAUNCH_TIMEOUT)\b'
  - 'the launch timed out and was terminated'
  # NVIDIA: stopped processing, context switch timeout, GSP firmware
  - 'Xid \([^)]*\): (8|109|119|120),'
  # Windows: event 4101, and the adapter and engine timeouts
  - 'Display driver \S+ stopped responding'
  - '\b(VIDEO_(TDR|ENGINE)_TIMEOUT_DETECTED|THREAD_STUCK_IN_DEVICE_DRIVER)'
  - '(?i)(bug ?check( was| code)?|LiveKernelEvent( code)?):? \(?(0x0*)?(117|141|ea)\b'
  - '\bDXGI_ERROR_DEVICE_HUNG\b|(?i)\b(0x)?887A0006\b'
  - 'The GPU will not respond to more commands'

gpu_memory_fault:
  # amdgpu
  - '\[(gfx|mm)hub\w*\] ((no-)?retry |VMC )?page fault'
  - 'VM_L2_PROTECTION_FAULT_STATUS'
  - 'GPU fault detected: \d+'
  - 'VM fault \(0x\w+, vmid \d+|amdgpu \S+ AMD-Vi: Event logged \[IO_PAGE_FAULT'
  # A count of zero, or one "in total", is no news.
  - '\b[1-9]\d* (new )?uncorrectable hardware errors detected in \w+ block'
  - '[Uu]ncorrectable hardware error ?\(ERREVENT_ATHUB_INTERRUPT\)'
  # Runtimes
  - 'Memory access fault by GPU'
  - 'Memory critical error by agent'
  - 'callbackQueue aborting with status: 0x2[9b]\b'
  - 'HW Exception by GPU.*ECC'
  - '\bHSA_STATUS_ERROR_MEMORY_(FAULT|APERTURE_VIOLATION)'
  - '\b(hip|cuda)Error(IllegalAddress|MisalignedAddress|ECCNotCorrectable|ECCUncorrectable)\b'
  - '\bCUDA_ERROR_(ILLEGAL_ADDRESS|MISALIGNED_ADDRESS|ECC_UNCORRECTABLE)'
  - 'an illegal memory access was encountered|CUDA error: misaligned address'
  - 'uncorrectable ECC error encountered'
  # NVIDIA: MMU fault, ECC
  - 'Xid \([^)]*\): (31|48|94|95),'

gpu_reset:
  - 'GPU reset( begin!| succeeded|\(\d+\) succeeded)'
  - '(MODE[012]|BACO|GPU (smu |psp )?mode[012]) reset\s*$'
  - 'VRAM is lost due to GPU reset'
  - 'Starting \S+ ring reset'
  - 'Ring \S+ reset (succeeded|failed|failure)'
  - 'queue id 0x[[:xdigit:]]+ at pasid \S+ is reset'
  - 'device wedged, but (recovered through reset|no recovery needed)'
  - 'Xid \([^)]*\): 154,.*Reset( Required)?\)\s*$'
  - '\bDXGI_ERROR_DEVICE_RESET\b|(?i)\b(0x)?887A0007\b'

out_of_memory:
  # Device
  - '\b((hip|cuda)Error(OutOfMemory|MemoryAllocation)|(CUDA|HIPRTC)_ERROR_OUT_OF_MEMORY)\b'
  - '(?i)\b(hip|cuda|rocm|error|failed|failure)\W{1,4}(\d+\W{1,4})?out of memory'
  - 'HSA_STATUS_ERROR_OUT_OF_RESOURCES.*Available Free mem'
  - 'Not enough memory for command submission'
  - 'SVM mapping failed, exceeds resident system memory limit'
  - 'Failed PAL memory allocation|Video memory allocation failed|PAL failed to submit CMD! result: ?-[45]\b'
  # Libraries
  - 'Memory not available to allocate buffer|Gpu allocation failed: '
  - '\b(miopenStatusAllocFailed|roc(blas|sparse|sparselt|blaslt)_status_memory_error)\b'
  - '\b(HIP|ROC|CU|MIOPEN)[A-Z]*(_STATUS)?_ALLOC(ATION)?_FAILED\b'
  - 'Failed to (CUDA|HIP) (host )?[cm]?alloc'
  - '(?i)\bhip(Host|Ext)?Malloc\w*(\([^)]*\))? fail(ed|ure)\W*$'
  - '\bOutOfMemoryError(:|\s*$)|OOM when allocating tensor'
  - '(?i)(unable to|could not|couldn.t|failed to) allocate (\S+ ){0,3}(buffer|tensor|memory|bytes)\b'
  - 'not enough GPU video memory'
  # Host
  - '[Oo]ut of memory: Kill(ed)? process'
  - 'std::bad_alloc|memory allocation of \d+ bytes failed'
  - '\b(_Array)?MemoryError(:|\s*$)|DefaultCPUAllocator: (can.t allocate|not enough) memory'
  # Not every ENOMEM: KFD also gives it for a device that it cannot open.
  - '\b(fork|mmap|[cm]alloc)\b.*: Cannot allocate memory|\[Errno 12\]|[Dd]etected \d+ oom[-_]kill event'
  - '\bE_OUTOFMEMORY\b|(?i)\b0x8007000E\b|paging file is too small|: bad allocation\b'
  # STATUS_NO_MEMORY and STATUS_COMMITMENT_LIMIT
  - '(?i)(code|status)\W{1,4}(0xC0000(017|12D)|3221225(495|773)|1073741(801|523))\b'

no_device:
  - '\b((hip|cuda)Error(NoDevice|InsufficientDriver)|CUDA_ERROR_NO_DEVICE)\b'
  - '[Nn]o (ROCm|CUDA)-capable device is (detected|found)|(couldn.t|could not) find any HIP devices'
  - 'No (HIP|CUDA) GPUs are available'
  - 'driver version is insufficient for (CUDA )?runtime version'
  - 'Unable to open /dev/kfd|ROCk module is NOT loaded'
  - 'No WDDM adapters found'
  - 'Found no NVIDIA driver on your system|Driver not initialized \(amdgpu not found in modules\)'
  - 'Fatal error during GPU init|amdgpu_device_ip_init failed|hw_init (\(phase\d\) )?of IP block <\w+> failed'
  - 'kfd.* device \w{4}:\w{4} NOT added due to errors'
  # At start-up this means an unusable device or driver, whatever its name says.
  - '(Call returned|hsa_init\b.*) HSA_STATUS_ERROR_OUT_OF_RESOURCES'
  - 'rocminfo.*Call returned 4104\b'

missing_code_object:
  - '\b(hip|cuda)Error(NoBinaryForG(pu|PU)|NoKernelImageForDevice|Invalid(DeviceFunction|Image|KernelImage|KernelFile|Source)|SharedObjectInitFailed)\b'
  - '\bCUDA_ERROR_(NO_BINARY_FOR_GPU|INVALID_IMAGE)'
  - 'invalid device function|invalid kernel file|shared object initialization failed'
  - 'device kernel image is invalid'
  - 'no kernel image is available for execution'
  - 'No compatible code objects found|Unable to find code object for all current devices'
  - 'kpack_load_code_object failed'
  - '(Cannot read|Could not load) .*TensileLibrary'
  - 'Could not initialize Tensile (library|host)|rocBLAS warning: No paths matched '
  - 'hipModuleLoad failed: |Kernel \S+ not found in any loaded module|Cannot find Symbol with name'
  - '\bHSA_STATUS_ERROR_INVALID_(CODE_OBJECT|ISA_NAME)\b'
  - '\b(roc(blas|sparse)_status_arch_mismatch|(HIP|CU)[A-Z]+_STATUS_ARCH_MISMATCH)\b'

launch_failure:
  - '\b(hip|cuda)Error((Prior)?LaunchFailure|IllegalInstruction)\b'
  - '\bCUDA_ERROR_(LAUNCH_FAILED|ILLEGAL_INSTRUCTION)'
  - 'unspecified launch failure|an illegal instruction was encountered'
  # Queue aborts. Those for memory also match above, which takes precedence.
  - '(aborting with error ?:|Queue error -) HSA_STATUS_ERROR|callbackQueue aborting with status: '
  - '\bHSA_STATUS_ERROR_(ILLEGAL_INSTRUCTION|INVALID_ISA|EXCEPTION)\b'
  - '\b(ROC|HIP|CU)RAND_STATUS_LAUNCH_FAILURE\b'
  - 'PAL failed to (submit CMD|finalize a command buffer)'
  # NVIDIA: shader exception, stopped after an application's error
  - 'Xid \([^)]*\): (13|43),'

compiler_crash:
  - '\b(HIP|NV)RTC_ERROR_(COMPILATION|INTERNAL_ERROR|LINKING)'
  - 'Code object build failed'
  - 'Error \[\w+\] comgr status = |AMD_COMGR_ACTION_\w+: ERROR'
  - '\d errors? generated when compiling for gfx|compile failed without log'
  - 'LLVM ERROR: |error: unsupported target: .gfx'
  - 'PLEASE submit a bug report to .*llvm'
  # A frame of a crash trace, as Windows, glibc, LLVM and gdb print it
  - 'amd_comgr\w*\.dll\(0x[[:xdigit:]]+\) \+ 0x'
  - 'libamd_comgr\.so[.\d]*(\(\w*)?\+0x'
  - '#\d+ +0x[[:xdigit:]]+ .*libamd_comgr\.so'

missing_database:
  # Below the level Warning this is a user database that does not exist yet.
  - '(Warning|Error) \[[^\]]*\] File is unreadable'
  - 'Db file does not exist'
  - '(Unable to read|Missing) system database file'
  - 'sqlite_db\.cpp:\d+: .*(open database file|disk image is malformed|disk I/O error|not a database|no such table)'

# SIGKILL, SIGTERM and SIGINT come from outside, often from a timeout, and are not crashes.
crash:
  # Shells and make, which print the signal's description
  - 'Segmentation fault|\(core dumped\)|dumped core'
  - '(^|^\d+: |\dZ |\*\*\* \[.*\] )(Aborted|Bus error|Illegal instruction|Floating point exception|Trace/breakpoint trap|Bad system call)\s*$'
  - ':\s+\d+ (Aborted  |Bus error|Illegal instruction|Floating point exception|Trace/breakpoint trap|Bad system call)'
  - '\bzsh: +(\d+ )?(segmentation fault|abort|IOT instruction|bus error|illegal hardware instruction|floating point exception|trace trap)  '
  # Signals by name and by number
  - '\bSIG(SEGV|ABRT|BUS|FPE|ILL)( received| \(@0x|: [a-z])'
  - '(?i)(signal\W{1,3}(\d+\W{1,3})?|(killed|terminated) (by|with) |Signals\.|exitcode=-|due to a fatal error condition: )SIG(SEGV|ABRT|BUS|FPE|ILL|TRAP)\b'
  - '(?i)\b(by|with|on|from|caught|received|got|fatal|due to) signal:? \(?([4-8]|11)\b'
  - 'signal: (aborted|segmentation fault|bus error|illegal instruction|floating point exception)'
  - 'code=(dumped|killed), status=\d+/(SEGV|ABRT|BUS|FPE|ILL|TRAP)\b'
  # The same as an exit status: 128 + n from a shell, -n from Python
  - '(?i)(\bexit(ed)?( with)?([ _]?(code|status|value))?|\breturncode|\[code)[\s:=(]{1,4}(13[2-69]|-([4-8]|11))\b'
  - '(?i)\b(return[ _]code|rc)[\s:=(]{1,4}(13[49]|-6|-11)\b|\*\*\* \[.*\] Error 13[2-69]\b'
  # Python, pytest and ctest
  - 'Fatal Python error: (Aborted|Bus error|Illegal instruction|Floating.point exception)'
  - 'worker .?gw\d+.? crashed|replacing crashed worker|node down: Not properly terminated'
  - '\*\*\*Exception: +(SegFault|Illegal|Numerical)|(aborted|Bus error|SIGTRAP) ?\*\*\*Exception'
  - '\d - .* \((SEGFAULT|ILLEGAL|NUMERICAL|SIGTRAP|Bus error|(Subprocess|Child) aborted)\)'
  - '^\s*SIG(SEGV|ABRT|FPE|ILL) - '
  # Runtimes
  - 'Process received signal'
  - 'Received [\w -]+ signal\s*$|SIGNAL raised in: '
  - 'terminate called (after throwing|without an active exception)'
  - ': Assertion .* failed\.'
  - 'terminating (due to|with) uncaught exception|pure virtual method called|Assertion failed: .*, file .*, line \d'
  - '\*\*\* (stack smashing|buffer overflow) detected \*\*\*|double free or corruption|corrupted (double-linked list|size vs\. prev_size)'
  - '\b(free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): (invalid|double free|corrupted|unaligned|memory corruption)'
  - 'ERROR: AddressSanitizer: '
  # A log message of the level FATAL, after which c10, glog and TensorFlow abort
  - '(^\[F\d* [^\]]*|^F\d{4} [\d:. ]+\S+|\d: F \S+)\.(cc|cpp|h):\d+\] '
  - 'segfault at [[:xdigit:]]+ ip |traps: .* (general protection( fault)?|trap [\w ]+) ip:'
  # Windows
  - '(?i)Exception Code:\s+(0x[8CE]|c0000[[:xdigit:]]{3}\b)|^Exception 0xC0000[[:xdigit:]]{3}\b|Unhandled exception at 0x'
  # Python also reports COM's exceptions, 0x8001...., which are handled.
  - 'Windows fatal exception: ([^c]|code 0x(?i:c|e06d7363|8000000))'
  - 'exception: (access violation (reading|writing)|stack overflow)|\b(STATUS|EXCEPTION)_(ACCESS_VIOLATION|STACK_OVERFLOW|STACK_BUFFER_OVERRUN|HEAP_CORRUPTION|ILLEGAL_INSTRUCTION)\b'
  - 'SEH exception with code'
  - '\.(dll|exe|pyd)\(0x[[:xdigit:]]+\) \+ 0x[[:xdigit:]]+ byte\(s\)'
  # NTSTATUS 0xC0000..., a breakpoint and an uncaught C++ exception: in hex, unsigned and signed
  - '(?i)(\bexit(ed)?( with)?|code|status|errorlevel|\berror|\breturned|return value|with exception|\brc)[\s:=("'']{1,4}(0x(c0000[[:xdigit:]]{3}|80000003|e06d7363)|322122[5-9]\d{3}|2147483651|3765269347|-(10737(3[7-9]|4[01])\d{3}|2147483645|529697949))\b'

# Lines that would otherwise match above.
benign:
  # googletest naming a test, which may be named after an error
  - '^(\S+Z )?(\d+: )?\[( RUN      |       OK |  FAILED  |  SKIPPED | DISABLED )\] [\w/]+\.[\w/]+( \(\d+ ms\)|, where .*)?\s*$'
  - '^(\S+Z )?(\d+: )?(Note: Google Test filter = |\[-{10}\] \d+ tests? from |Filters: |Test command: )'
  # ctest and pytest doing the same
  - '^(\S+Z )?\s*(Start +\d+: .*|(\d+/\d+ )?Test +#\d+: [^*]*(Passed|\*\*\*(Failed|Skipped|Timeout|Not Run)).*|\d+ - .* \((Failed|Skipped|Disabled|Timeout|Not Run)\))\s*$'
  - '^(\S+Z )?(\[gw\d+\] \[ *\d+%\] )?([A-Z]+ )?\S+\.py::[\w:]+(\[[^\]]*\])?( (PASSED|FAILED|SKIPPED|XFAIL|XPASS)( \[[\d.]+s\])?( +\[ *\d+%\])?| - assert .*)?\s*$'
  - '^_+ [\w.]*test\w*\[.*\] _+\s*$'
  # The error that a test expects, as googletest, Catch2, hip-tests, pytest and rocBLAS quote it
  - '^(\S+Z )?(\d+: )?  (hipError|roc\w+_status_|HIP\w+_STATUS_|ROCRAND_STATUS_|HSA_STATUS_|miopenStatus)\w+\s*$'
  - '^(\S+Z )?(\d+: )?\s*((REQUIRE|CHECK)\w*\( .* \)\s*$|Expected Error: )|DID NOT RAISE|pytest\.raises\(|assertRaises\w*\('
  - '(?i)\bexpected:? \w+,? (but )?(received|got|actual):? \w*(success|invalid_?(value|size|pointer|handle)|not_?(implemented|supported))\b'
  # A compiler quoting source
  - '^\s*\d+ \| |: (warning|note): .*(\[-W[\w#+=-]+\]|deprecated here)\s*$|^\s*case \w+:'
  # Ctrl+C on Windows
  - '(?i)\b(0xC000013A|3221225786|1073741510)\b'
  # Slow work, not stuck work
  - 'workqueue: .* hogged CPU'
  # MIOpen compiles what a kernel database would have held.
  - '(File is unreadable|system database file).*\.u?kdb\b'
  # Power and PCI trouble of devices that are plainly not GPUs
  - '\b(nvme|xhci_hcd|iwlwifi|thunderbolt|snd_hda_intel) [[:xdigit:]]{4}:[[:xdigit:]]{2}:'

# Signatures of several lines
sequences:
  # A hung task counts only if it waits for amdgpu's hardware. A frame after `?` is a stale guess.
  - label: gpu_hang
    lines:
      - &hung_task 'blocked (in I/O wait )?for more than \d+ seconds'
      - '(^|[^?\s]\s)\s*(amdgpu_(tlb_fence_work|device_gpu_recover|fence_wait_empty)|amd_sched_entity_(push_job|fini))\b'
    until: &report_ends '</TASK>|ret_from_fork|entry_SYSCALL|cut here|WARNING: |BUG: |CPU: \d+ [PU]ID: |Showing (all|busy) '
    within: 60
  # Other drivers use fences, and amdgpu also waits for disks, so this needs both frames.
  - label: gpu_hang
    lines:
      - *hung_task
      - '(^|[^?\s]\s)\s*(dma|kcl)_fence_(default_wait|wait_timeout|wait_any_timeout)\+0x'
      - '(^|[^?\s]\s)\s*(amdgpu_[\w.]+\+0x|[\w.]+\+0x\w+/0x\w+ \[amdgpu[\] ])'
    until: *report_ends
    within: 60
  # Windows' report of an adapter's or an engine's timeout
  - label: gpu_hang
    lines: ['Event Name:\s+LiveKernelEvent', '\b(Code|P1):\s+(117|141)\b']
    until: 'Event Name:'
    within: 8
