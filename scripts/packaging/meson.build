# mount(8) looks for helpers in /sbin alone, which /usr/local/sbin is not.
helper_dir = get_option('prefix') / get_option('sbindir')
if helper_dir == '/usr/local/sbin'
  helper_dir = '/sbin'
endif
foreach helper : ['mount.fuse.stfs', 'umount.fuse.stfs']
  install_symlink(
    helper,
    install_dir: helper_dir,
    pointing_to: get_option('prefix') / get_option('bindir') / 'stfs',
  )
endforeach

install_man('../../docs/stfs.1', '../../docs/mount.fuse.stfs.8')
install_symlink(
  'umount.fuse.stfs.8',
  install_dir: get_option('mandir') / 'man8',
  pointing_to: 'mount.fuse.stfs.8',
)

data = get_option('datadir')
install_data('stfs.bash', rename: 'stfs', install_dir: data / 'bash-completion/completions')
install_data('stfs.zsh', rename: '_stfs', install_dir: data / 'zsh/site-functions')
install_data('stfs.fish', install_dir: data / 'fish/vendor_completions.d')
